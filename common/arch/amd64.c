// SPDX-License-Identifier: BSD-2-Clause
/* x86-64, by the System V ABI. */
#include <elf.h>
#include <sys/param.h>

#include "common/arch/architecture.h"
#include "common/memory.h"
#include "common/x86/branch.h"

#define LONGEST_STUB 16

/* clang-format off */
static const char *const system_calls[] = {
	[0] = "read", "write", "open", "close", "stat", "fstat", "lstat", "poll", "lseek", "mmap",
	[10] = "mprotect", "munmap", "brk", "rt_sigaction", "rt_sigprocmask", "rt_sigreturn",
	[16] = "ioctl", "pread64", "pwrite64", "readv", "writev", "access", "pipe", "select",
	[24] = "sched_yield", "mremap", "msync", "mincore", "madvise", "shmget", "shmat", "shmctl",
	[32] = "dup", "dup2", "pause", "nanosleep", "getitimer", "alarm", "setitimer", "getpid",
	[40] = "sendfile", "socket", "connect", "accept", "sendto", "recvfrom", "sendmsg",
	[47] = "recvmsg", "shutdown", "bind", "listen", "getsockname", "getpeername", "socketpair",
	[54] = "setsockopt", "getsockopt", "clone", "fork", "vfork", "execve", "exit", "wait4",
	[62] = "kill", "uname", "semget", "semop", "semctl", "shmdt", "msgget", "msgsnd", "msgrcv",
	[71] = "msgctl", "fcntl", "flock", "fsync", "fdatasync", "truncate", "ftruncate",
	[78] = "getdents", "getcwd", "chdir", "fchdir", "rename", "mkdir", "rmdir", "creat", "link",
	[87] = "unlink", "symlink", "readlink", "chmod", "fchmod", "chown", "fchown", "lchown",
	[95] = "umask", "gettimeofday", "getrlimit", "getrusage", "sysinfo", "times", "ptrace",
	[102] = "getuid", "syslog", "getgid", "setuid", "setgid", "geteuid", "getegid", "setpgid",
	[110] = "getppid", "getpgrp", "setsid", "setreuid", "setregid", "getgroups", "setgroups",
	[117] = "setresuid", "getresuid", "setresgid", "getresgid", "getpgid", "setfsuid",
	[123] = "setfsgid", "getsid", "capget", "capset", "rt_sigpending", "rt_sigtimedwait",
	[129] = "rt_sigqueueinfo", "rt_sigsuspend", "sigaltstack", "utime", "mknod", "uselib",
	[135] = "personality", "ustat", "statfs", "fstatfs", "sysfs", "getpriority", "setpriority",
	[142] = "sched_setparam", "sched_getparam", "sched_setscheduler", "sched_getscheduler",
	[146] = "sched_get_priority_max", "sched_get_priority_min", "sched_rr_get_interval",
	[149] = "mlock", "munlock", "mlockall", "munlockall", "vhangup", "modify_ldt", "pivot_root",
	[156] = "_sysctl", "prctl", "arch_prctl", "adjtimex", "setrlimit", "chroot", "sync", "acct",
	[164] = "settimeofday", "mount", "umount2", "swapon", "swapoff", "reboot", "sethostname",
	[171] = "setdomainname", "iopl", "ioperm", "create_module", "init_module", "delete_module",
	[177] = "get_kernel_syms", "query_module", "quotactl", "nfsservctl", "getpmsg", "putpmsg",
	[183] = "afs_syscall", "tuxcall", "security", "gettid", "readahead", "setxattr",
	[189] = "lsetxattr", "fsetxattr", "getxattr", "lgetxattr", "fgetxattr", "listxattr",
	[195] = "llistxattr", "flistxattr", "removexattr", "lremovexattr", "fremovexattr", "tkill",
	[201] = "time", "futex", "sched_setaffinity", "sched_getaffinity", "set_thread_area",
	[206] = "io_setup", "io_destroy", "io_getevents", "io_submit", "io_cancel",
	[211] = "get_thread_area", "lookup_dcookie", "epoll_create", "epoll_ctl_old",
	[215] = "epoll_wait_old", "remap_file_pages", "getdents64", "set_tid_address",
	[219] = "restart_syscall", "semtimedop", "fadvise64", "timer_create", "timer_settime",
	[224] = "timer_gettime", "timer_getoverrun", "timer_delete", "clock_settime",
	[228] = "clock_gettime", "clock_getres", "clock_nanosleep", "exit_group", "epoll_wait",
	[233] = "epoll_ctl", "tgkill", "utimes", "vserver", "mbind", "set_mempolicy",
	[239] = "get_mempolicy", "mq_open", "mq_unlink", "mq_timedsend", "mq_timedreceive",
	[244] = "mq_notify", "mq_getsetattr", "kexec_load", "waitid", "add_key", "request_key",
	[250] = "keyctl", "ioprio_set", "ioprio_get", "inotify_init", "inotify_add_watch",
	[255] = "inotify_rm_watch", "migrate_pages", "openat", "mkdirat", "mknodat", "fchownat",
	[261] = "futimesat", "newfstatat", "unlinkat", "renameat", "linkat", "symlinkat",
	[267] = "readlinkat", "fchmodat", "faccessat", "pselect6", "ppoll", "unshare",
	[273] = "set_robust_list", "get_robust_list", "splice", "tee", "sync_file_range",
	[278] = "vmsplice", "move_pages", "utimensat", "epoll_pwait", "signalfd", "timerfd_create",
	[284] = "eventfd", "fallocate", "timerfd_settime", "timerfd_gettime", "accept4",
	[289] = "signalfd4", "eventfd2", "epoll_create1", "dup3", "pipe2", "inotify_init1",
	[295] = "preadv", "pwritev", "rt_tgsigqueueinfo", "perf_event_open", "recvmmsg",
	[300] = "fanotify_init", "fanotify_mark", "prlimit64", "name_to_handle_at",
	[304] = "open_by_handle_at", "clock_adjtime", "syncfs", "sendmmsg", "setns", "getcpu",
	[310] = "process_vm_readv", "process_vm_writev", "kcmp", "finit_module", "sched_setattr",
	[315] = "sched_getattr", "renameat2", "seccomp", "getrandom", "memfd_create",
	[320] = "kexec_file_load", "bpf", "execveat", "userfaultfd", "membarrier", "mlock2",
	[326] = "copy_file_range", "preadv2", "pwritev2", "pkey_mprotect", "pkey_alloc",
	[331] = "pkey_free", "statx", "io_pgetevents", "rseq",
};
/* clang-format on */

/* glibc's __start_context has no caller, though its rule does not say so, and may have no name. */
static enum code_pattern pattern_at(struct code_place place)
{
	static const uint8_t endbr64[] = { 0xf3, 0x0f, 0x1e, 0xfa };
	/* mov %rbx,%rsp; mov (%rsp),%rdi; test %rdi,%rdi */
	static const uint8_t start[] = {
		0x48, 0x89, 0xdc, 0x48, 0x8b, 0x3c, 0x24, 0x48, 0x85, 0xff
	};
	const uint8_t *code = place.at + 1;

	if (place.after <= sizeof(endbr64) + sizeof(start))
		return PATTERN_NONE;
	if (!memcmp(code, endbr64, sizeof(endbr64)))
		code += sizeof(endbr64);
	return memcmp(code, start, sizeof(start)) ? PATTERN_NONE : PATTERN_COROUTINE_START;
}

static bool begins_with(struct code_place place, const char *code)
{
	return place.after >= strlen(code) && !memcmp(place.at, code, strlen(code));
}

/* The record ends the frame, whose `bytes` lie below the return address. */
static struct go_frame go_frame_at(struct code_place place, int32_t bytes)
{
	/* mov %rbp,N(%rsp), by which Go before 1.21 begins the record */
	const bool is_unsaved =
		begins_with(place, "\x48\x89\x6c\x24") || begins_with(place, "\x48\x89\xac\x24");
	/* A prologue has yet to point rbp at the record, or an epilogue has restored it. */
	const bool rbp_is_callers = is_unsaved ||
				    begins_with(place, "\x48\x89\xe5") || /* mov %rsp,%rbp */
				    begins_with(place, "\x48\x8d\x6c\x24") || /* lea N(%rsp),%rbp */
				    (begins_with(place, "\x48\x83\xc4") && /* add $N,%rsp; ret */
				     place.after > 4 && place.at[4] == 0xc3);

	return (struct go_frame){ .cfa_offset = bytes + 8,
				  .record_at = -16,
				  .has_record = bytes && !is_unsaved,
				  .has_own_fp = bytes && !rbp_is_callers };
}

static uint64_t slot_of_stub(struct code_place place, const uint64_t *got_of_32_bit)
{
	uint8_t code[2 * LONGEST_STUB] = { 0 };
	int32_t displacement;
	bool is_retpoline;
	size_t at = 0;

	memcpy(code, place.at, MIN(place.after, LONGEST_STUB));
	if (!memcmp(code, "\xf3\x0f\x1e", 3)) /* endbr */
		at += 4;
	if (!memcmp(code + at, "\x41\xbb", 2)) /* mov $index, %r11d, as mold has it */
		at += 6;
	if (code[at] == 0xf2) /* bnd */
		at++;
	/* mov slot(%rip), %r11, as lld's -z retpolineplt has it before the way to its thunk */
	is_retpoline = !memcmp(code + at, "\x4c\x8b\x1d", 3);
	if (is_retpoline)
		at++;
	memcpy(&displacement, code + at + 2, sizeof(displacement));
	if (is_retpoline || !memcmp(code + at, "\xff\x25", 2)) /* jmp *slot */
		return got_of_32_bit ? (uint32_t)displacement :
				       place.address + at + 6 + (uint64_t)displacement;
	if (got_of_32_bit && !memcmp(code + at, "\xff\xa3", 2)) /* jmp *slot(%ebx) */
		return *got_of_32_bit + (uint64_t)displacement;
	return 0;
}

const struct architecture architecture_amd64 = {
	.name = "x86_64",
	.elf_machine = EM_X86_64,
	.largest_page_bytes = 4096,
	.system_calls = system_calls,
	.system_call_count = ARRAY_SIZE(system_calls),
	/* rax rdx rcx rbx rsi rdi rbp rsp r8-r15 rip */
	.registers = { .count = 17,
		       .sp = 7,
		       .ip = 16,
		       .frame_pointer = 6,
		       .link = NO_REGISTER,
		       .preserved = { 3, 6, 12, 13, 14, 15, 16 },
		       .preserved_count = 7,
		       .perf_numbers = { 0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23,
					 8 } },
	.red_zone_bytes = 128,
	.ends_with_call = instruction_ends_with_call,
	.pattern_at = pattern_at,
	.go_frame_at = go_frame_at,
	.most_go_frame_bytes = INT32_MAX - 8,
	/* The first three have the same numbers on i386. */
	.jump_slot = R_X86_64_JUMP_SLOT,
	.global_data = R_X86_64_GLOB_DAT,
	.relative = R_X86_64_RELATIVE,
	.indirect_relative = R_X86_64_IRELATIVE,
	.slot_of_stub = slot_of_stub,
};
