// Never run: a leaf, a caller that signs its return address, and an outermost frame, 256 bytes apart.
    .text
    .globl _start
    .type leaf, %function
leaf:
    .cfi_startproc
    nop
    ret
    .cfi_endproc
    .size leaf, . - leaf

    .org 0x100
    .type middle, %function
middle:
    .cfi_startproc
    hint #25 // paciasp
    .cfi_negate_ra_state
    str x30, [sp, #-32]!
    .cfi_def_cfa_offset 32
    .cfi_offset 30, -32
    bl leaf
    nop
    .cfi_endproc
    .size middle, . - middle

    .org 0x200
    .type _start, %function
_start:
    .cfi_startproc
    .cfi_undefined 30
    bl middle
    nop
    .cfi_endproc
    .size _start, . - _start
