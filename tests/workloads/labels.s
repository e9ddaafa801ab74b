# Symbols as hand-written assembly has them: without sizes, nested, and under several names.
    .text
    .globl unsized, outer, __strong, strong, after
    .weak weak_and_long_name
    .type unsized, @function
unsized:
    .skip 32, 0x90
plain_label:
    .skip 32, 0x90

    .type outer, @function
outer:
    .skip 16, 0x90
label_in_outer:
    .skip 16, 0x90
    .type inner, @function
inner:
    .skip 16, 0x90
    .size inner, 16
    .skip 16, 0x90
    .size outer, 64

    .irp name, a_local_with_the_longest_name, weak_and_long_name, __strong, strong
    .type \name, @function
    .size \name, 16
\name:
    .endr
    .skip 16, 0x90

    .skip 16, 0xcc
    .type after, @function
after:
    .skip 16, 0x90
    .size after, 16
