/* Included first by every source file. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "api.h"

/* Newer than the 5.10 headers that we must build with. The kernel's ABI never renumbers. */
#define PERF_SAMPLE_WEIGHT_STRUCT (1U << 24)
#define PERF_FORMAT_LOST (1U << 4)
#define PERF_SAMPLE_BRANCH_COUNTERS (1U << 19)
#define PERF_COUNT_SW_CGROUP_SWITCHES 11
#ifndef PERF_RECORD_MISC_MMAP_BUILD_ID
#define PERF_RECORD_MISC_MMAP_BUILD_ID (1 << 14)
#endif

#define NS_PER_SECOND 1e9
