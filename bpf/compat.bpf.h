/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * How the programs read the kernel, so that one binary serves every version. Each number is read
 * through a macro here, and each field that was renamed or moved has an accessor here.
 */
#pragma once

#include "vmlinux.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <stdbool.h>

#include "include/maps.h"

/*
 * An integer field, at whatever width and signedness the running kernel gives it. A plain load
 * keeps the width that vmlinux.h declares: libbpf then refuses the program, as when `on_cpu` became
 * a u8 in 7.2, and BPF_CORE_READ silently takes in the neighbouring bytes. The macros for bit
 * fields suit any integer, and the verifier removes their branches.
 *
 * READ_NUMBER is the faster, but needs a pointer whose type the verifier knows, such as the
 * argument of a tracepoint. PROBE_NUMBER takes any pointer, and yields 0 if it cannot be read.
 */
// NOLINTBEGIN(clang-analyzer-core.uninitialized.Assign): libbpf's switch covers every size
#define READ_NUMBER(object, field) NUMBER_BY(BPF_CORE_READ_BITFIELD, object, field)
#define PROBE_NUMBER(object, field) NUMBER_BY(BPF_CORE_READ_BITFIELD_PROBED, object, field)

/* clang-format off */
#define NUMBER_BY(read, object, field) ({ \
	__typeof__(object) object_ = (object); \
	_Pragma("clang diagnostic push") \
	_Pragma("clang diagnostic ignored \"-Wdeprecated-declarations\"") \
	read(object_, field); \
	_Pragma("clang diagnostic pop") \
})
/* clang-format on */
// NOLINTEND(clang-analyzer-core.uninitialized.Assign)

#pragma clang diagnostic error "-Wdeprecated-declarations"

/* A field that points somewhere, and so has the same width in every kernel. */
#define PROBE_POINTER BPF_CORE_READ

extern const volatile struct probe_settings settings;

#define KERNEL_STACK_BYTES (settings.page_bits > 14 ? 1L << settings.page_bits : 16384)

#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_STOPPED_OR_TRACED 0xc
#define TASK_DEAD 0x80
#define TASK_FROZEN 0x8000 /* from 6.1 */
#define JOBCTL_TRAP_FREEZE (1UL << 23)
#define PF_FROZEN 0x10000 /* before 6.1 */

/*
 * libbpf matches these to the kernel's task_struct, since it ignores what follows "___". Each
 * accessor tests for the old field, so that a kernel with neither is said to lack the current one.
 */
struct task_struct___before_5_14 {
	long state;
} __attribute__((preserve_access_index));

struct task_struct___before_5_16 {
	unsigned int cpu;
} __attribute__((preserve_access_index));

/* The TASK_ bits; 0 for a task that can run. */
static __always_inline __u32 task_state(struct task_struct *task)
{
	struct task_struct___before_5_14 *old = (void *)task;

	if (bpf_core_field_exists(old->state))
		return READ_NUMBER(old, state);
	return READ_NUMBER(task, __state);
}

/* The CPU that the task runs on, or last ran on. */
static __always_inline __u32 task_cpu(struct task_struct *task)
{
	struct task_struct___before_5_16 *old = (void *)task;

	if (bpf_core_field_exists(old->cpu))
		return READ_NUMBER(old, cpu);
	return READ_NUMBER(task, thread_info.cpu);
}

#define VMA_CACHE_SIZE 4

struct vmacache {
	struct vm_area_struct *vmas[VMA_CACHE_SIZE];
} __attribute__((preserve_access_index));

struct task_struct___before_6_1 {
	struct vmacache vmacache;
} __attribute__((preserve_access_index));

/*
 * The file and the offset of the uprobe at `ip` that the current task has hit, on kernels too old
 * for cookies. The kernel has just looked that mapping up, and so has it in the task's cache.
 */
static __always_inline void find_probed_place(__u64 ip, __u32 *inode, __u64 *file_offset)
{
	struct task_struct___before_6_1 *task = (void *)bpf_get_current_task();
	struct vm_area_struct *areas[VMA_CACHE_SIZE];

	bpf_core_read(areas, sizeof(areas), &task->vmacache.vmas);
	for (int i = 0; i < VMA_CACHE_SIZE; i++) {
		__u64 start = areas[i] ? PROBE_NUMBER(areas[i], vm_start) : ~0ULL;

		if (ip >= start && ip < PROBE_NUMBER(areas[i], vm_end)) {
			*inode = PROBE_NUMBER(PROBE_POINTER(areas[i], vm_file, f_inode), i_ino);
			*file_offset = ip - start +
				       (PROBE_NUMBER(areas[i], vm_pgoff) << settings.page_bits);
			return;
		}
	}
}

/* Without CONFIG_CFS_BANDWIDTH the type is empty or missing. */
static __always_inline bool kernel_has_cpu_quotas(void)
{
	return bpf_core_field_exists(((struct task_group *)0)->cfs_bandwidth) &&
	       bpf_core_type_size(struct cfs_bandwidth);
}

/* The threads of the task's process that have not begun to exit. */
static __always_inline __s32 task_live_threads(struct task_struct *task)
{
	return READ_NUMBER(task->signal, live.counter);
}

/* By cgroup v2's freezer. `frozen` alone is also set while a parent waits in vfork. */
static __always_inline bool task_in_frozen_cgroup(struct task_struct *task)
{
	return READ_NUMBER(task, jobctl) & JOBCTL_TRAP_FREEZE && READ_NUMBER(task, frozen);
}

/* By cgroup v1's freezer, or for suspend. The kernel calls that its refrigerator. */
static __always_inline bool task_in_refrigerator(struct task_struct *task, __u32 state)
{
	return state & TASK_FROZEN ||
	       (state == TASK_UNINTERRUPTIBLE &&
		(READ_NUMBER(task, flags) & (PF_FROZEN | PF_KTHREAD)) == PF_FROZEN);
}

/* The verifier does not know this pointer's type, so it needs the PROBE_ macros. */
static __always_inline struct task_struct *current_task(void)
{
	return (struct task_struct *)bpf_get_current_task();
}

/*
 * From 5.15, helpers give the current task and a task's registers with their types, so that plain
 * loads can read them. Each probe read is several calls, which add up at every switch and wakeup.
 */
static __always_inline bool has_typed_helpers(void)
{
	return bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_task_pt_regs);
}

/* The current task, for the TYPED_ macros and for user_registers_of(). */
static __always_inline struct task_struct *typed_current_task(void)
{
	return has_typed_helpers() ? bpf_get_current_task_btf() : current_task();
}

#define TYPED_NUMBER(task, field) \
	(has_typed_helpers() ? READ_NUMBER(task, field) : PROBE_NUMBER(task, field))
#define TYPED_POINTER(task, field) \
	(has_typed_helpers() ? (task)->field : PROBE_POINTER(task, field))

/*
 * Where the kernel saved the task's user registers. Before the helper came, they lay at the very
 * top of its kernel stack. `task` is a tracepoint's, an iterator's, or typed_current_task().
 */
static __always_inline struct pt_regs *user_registers_of(struct task_struct *task)
{
	if (has_typed_helpers())
		return (struct pt_regs *)bpf_task_pt_regs(task);
	return (struct pt_regs *)((char *)PROBE_POINTER(task, stack) + KERNEL_STACK_BYTES -
				  bpf_core_type_size(struct pt_regs));
}

static __always_inline struct pt_regs *current_user_registers(void)
{
	return user_registers_of(typed_current_task());
}

/* `saved` points into what user_registers_of() gave. */
static __always_inline __u64 saved_register(const __u64 *saved)
{
	__u64 value;

	if (has_typed_helpers())
		return *saved;
	bpf_probe_read_kernel(&value, sizeof(value), saved);
	return value;
}
