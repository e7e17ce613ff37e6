/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The few kernel types that the BPF programs read. CO-RE finds each field in the running kernel,
 * so only names and types matter here. Variants between kernels are in bpf/compat.bpf.h.
 */
#pragma once

#include "include/arch.h"

typedef unsigned char __u8;
typedef short __s16;
typedef unsigned short __u16, __be16;
typedef int __s32;
typedef unsigned int __u32, __be32, __wsum;
typedef long long __s64;
typedef unsigned long long __u64;

enum bpf_map_type {
	BPF_MAP_TYPE_HASH = 1,
	BPF_MAP_TYPE_ARRAY = 2,
	BPF_MAP_TYPE_PROG_ARRAY = 3,
	BPF_MAP_TYPE_PERCPU_ARRAY = 6,
	BPF_MAP_TYPE_LRU_HASH = 9,
	BPF_MAP_TYPE_RINGBUF = 27,
};

enum bpf_func_id {
	BPF_FUNC_task_pt_regs = 175
};

/* Flags of the helpers that update a map, write to a ring, and query a ring. */
#define BPF_ANY 0
#define BPF_NOEXIST 1
#define BPF_RB_NO_WAKEUP 1
#define BPF_RB_FORCE_WAKEUP 2
#define BPF_RB_AVAIL_DATA 0

#define MAX_RT_PRIO 100
#define PF_FORKNOEXEC 0x00000040
#define PF_KTHREAD 0x00200000

/* This is ABI, so it needs no relocation. */
struct bpf_raw_tracepoint_args {
	__u64 args[3];
};

/* Marks each integer field. A kernel may change its width, so a plain read must not compile. */
#define NUMBER __attribute__((deprecated("use READ_NUMBER or PROBE_NUMBER of bpf/compat.bpf.h")))

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct {
	NUMBER int counter;
} atomic_t;

struct upid {
	NUMBER int nr;
	struct pid_namespace *ns;
};

struct pid {
	NUMBER unsigned int level;
	struct upid numbers[1];
};

struct mm_struct {
	void *pgd;
	NUMBER unsigned long start_code;
	NUMBER unsigned long end_code;
	NUMBER unsigned long start_stack;
	NUMBER unsigned long arg_start;
	NUMBER unsigned long arg_end;
};

struct signal_struct {
	atomic_t live;
};

struct thread_info {
	NUMBER __u32 cpu;
};

struct thread_struct {
	NUMBER unsigned long fsbase; /* x86-64 */
	struct {
		NUMBER unsigned long tp_value;
	} uw; /* arm64 */
};

struct list_head {
	struct list_head *next;
};

struct qstr {
	const unsigned char *name;
};

struct dentry {
	struct dentry *d_parent;
	struct qstr d_name;
};

struct vfsmount {
	struct dentry *mnt_root;
};

struct mount {
	struct mount *mnt_parent;
	struct dentry *mnt_mountpoint;
	struct vfsmount mnt;
};

struct path {
	struct vfsmount *mnt;
	struct dentry *dentry;
};

struct inode {
	NUMBER unsigned short i_mode;
	NUMBER unsigned long i_ino;
};

struct file {
	void *private_data;
	struct inode *f_inode;
	struct path f_path;
};

struct vm_area_struct {
	NUMBER unsigned long vm_start;
	NUMBER unsigned long vm_end;
	NUMBER unsigned long vm_pgoff;
	struct file *vm_file;
};

struct fdtable {
	NUMBER unsigned int max_fds;
	struct file **fd;
};

struct files_struct {
	struct fdtable *fdt;
};

struct eventpoll {
	struct list_head rdllist;
};

struct epitem {
	struct list_head rdllink;
	struct {
		struct file *file;
	} ffd; /* CO-RE does not compare the name of its type, which has changed */
	struct eventpoll *ep;
};

struct in6_addr {
	__u8 bytes[16];
};

/* The protocols fix the widths of what is in network order. */
struct sock_common {
	__be32 skc_daddr, skc_rcv_saddr;
	__be16 skc_dport;
	NUMBER __u16 skc_num;
	NUMBER unsigned short skc_family;
	struct in6_addr skc_v6_daddr, skc_v6_rcv_saddr;
};

struct sock {
	struct sock_common __sk_common;
	NUMBER __u16 sk_protocol;
};

struct socket {
	struct sock *sk;
};

struct sockaddr_un {
	char sun_path[108];
};

struct unix_address {
	NUMBER int len;
	struct sockaddr_un name[1];
};

struct unix_sock {
	struct unix_address *addr;
	struct sock *peer;
};

struct hrtimer {
	NUMBER __s64 _softexpires;
};

struct cfs_bandwidth {
	NUMBER __s64 period;
	struct hrtimer period_timer;
};

struct task_group {
	struct task_group *parent;
	struct cfs_bandwidth cfs_bandwidth;
};

struct cfs_rq {
	struct task_group *tg;
	NUMBER int throttled;
	NUMBER int throttle_count;
};

struct sched_entity {
	NUMBER __u64 sum_exec_runtime;
	struct sched_entity *parent;
	struct cfs_rq *cfs_rq;
};

struct uprobe_task {
	NUMBER unsigned long vaddr;
	NUMBER unsigned long xol_vaddr;
};

struct task_struct {
	struct thread_info thread_info;
	NUMBER unsigned int __state;
	void *stack;
	NUMBER unsigned int flags;
	NUMBER int on_cpu;
	NUMBER int prio;
	struct sched_entity se;
	struct mm_struct *mm;
	NUMBER int exit_state;
	NUMBER int exit_code;
	NUMBER unsigned long jobctl;
	NUMBER unsigned int in_execve : 1;
	NUMBER unsigned int frozen : 1;
	NUMBER int pid;
	NUMBER int tgid;
	struct task_struct *real_parent;
	struct task_struct *group_leader;
	struct pid *thread_pid;
	NUMBER __u64 start_time;
	char comm[16];
	NUMBER __u64 self_exec_id;
	struct files_struct *files;
	struct signal_struct *signal;
	struct uprobe_task *utask;
	struct thread_struct thread;
};

struct bpf_iter_meta {
	struct seq_file *seq;
};

struct bpf_iter__task {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
};

#pragma clang attribute pop
