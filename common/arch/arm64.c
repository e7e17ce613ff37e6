// SPDX-License-Identifier: BSD-2-Clause
/* arm64, by Arm's procedure call standard and its ELF and DWARF supplements. */
#include <elf.h>

#include "common/arch/architecture.h"
#include "common/arm64/instructions.h"
#include "common/memory.h"

#define MOV_X0_X19 0xaa1303e0
#define MOV_X8_RT_SIGRETURN 0xd2801168
#define SVC_0 0xd4000001
#define LONGEST_STUB_INSTRUCTIONS 6

/* clang-format off */
static const char *const system_calls[] = {
	[0] = "io_setup", "io_destroy", "io_submit", "io_cancel", "io_getevents", "setxattr",
	[6] = "lsetxattr", "fsetxattr", "getxattr", "lgetxattr", "fgetxattr", "listxattr",
	[12] = "llistxattr", "flistxattr", "removexattr", "lremovexattr", "fremovexattr", "getcwd",
	[18] = "lookup_dcookie", "eventfd2", "epoll_create1", "epoll_ctl", "epoll_pwait", "dup",
	[24] = "dup3", "fcntl", "inotify_init1", "inotify_add_watch", "inotify_rm_watch", "ioctl",
	[30] = "ioprio_set", "ioprio_get", "flock", "mknodat", "mkdirat", "unlinkat", "symlinkat",
	[37] = "linkat", "renameat", "umount2", "mount", "pivot_root", "nfsservctl", "statfs",
	[44] = "fstatfs", "truncate", "ftruncate", "fallocate", "faccessat", "chdir", "fchdir",
	[51] = "chroot", "fchmod", "fchmodat", "fchownat", "fchown", "openat", "close", "vhangup",
	[59] = "pipe2", "quotactl", "getdents64", "lseek", "read", "write", "readv", "writev",
	[67] = "pread64", "pwrite64", "preadv", "pwritev", "sendfile", "pselect6", "ppoll",
	[74] = "signalfd4", "vmsplice", "splice", "tee", "readlinkat", "newfstatat", "fstat",
	[81] = "sync", "fsync", "fdatasync", "sync_file_range", "timerfd_create", "timerfd_settime",
	[87] = "timerfd_gettime", "utimensat", "acct", "capget", "capset", "personality", "exit",
	[94] = "exit_group", "waitid", "set_tid_address", "unshare", "futex", "set_robust_list",
	[100] = "get_robust_list", "nanosleep", "getitimer", "setitimer", "kexec_load",
	[105] = "init_module", "delete_module", "timer_create", "timer_gettime", "timer_getoverrun",
	[110] = "timer_settime", "timer_delete", "clock_settime", "clock_gettime", "clock_getres",
	[115] = "clock_nanosleep", "syslog", "ptrace", "sched_setparam", "sched_setscheduler",
	[120] = "sched_getscheduler", "sched_getparam", "sched_setaffinity", "sched_getaffinity",
	[124] = "sched_yield", "sched_get_priority_max", "sched_get_priority_min",
	[127] = "sched_rr_get_interval", "restart_syscall", "kill", "tkill", "tgkill",
	[132] = "sigaltstack", "rt_sigsuspend", "rt_sigaction", "rt_sigprocmask", "rt_sigpending",
	[137] = "rt_sigtimedwait", "rt_sigqueueinfo", "rt_sigreturn", "setpriority", "getpriority",
	[142] = "reboot", "setregid", "setgid", "setreuid", "setuid", "setresuid", "getresuid",
	[149] = "setresgid", "getresgid", "setfsuid", "setfsgid", "times", "setpgid", "getpgid",
	[156] = "getsid", "setsid", "getgroups", "setgroups", "uname", "sethostname",
	[162] = "setdomainname", "getrlimit", "setrlimit", "getrusage", "umask", "prctl", "getcpu",
	[169] = "gettimeofday", "settimeofday", "adjtimex", "getpid", "getppid", "getuid",
	[175] = "geteuid", "getgid", "getegid", "gettid", "sysinfo", "mq_open", "mq_unlink",
	[182] = "mq_timedsend", "mq_timedreceive", "mq_notify", "mq_getsetattr", "msgget", "msgctl",
	[188] = "msgrcv", "msgsnd", "semget", "semctl", "semtimedop", "semop", "shmget", "shmctl",
	[196] = "shmat", "shmdt", "socket", "socketpair", "bind", "listen", "accept", "connect",
	[204] = "getsockname", "getpeername", "sendto", "recvfrom", "setsockopt", "getsockopt",
	[210] = "shutdown", "sendmsg", "recvmsg", "readahead", "brk", "munmap", "mremap", "add_key",
	[218] = "request_key", "keyctl", "clone", "execve", "mmap", "fadvise64", "swapon",
	[225] = "swapoff", "mprotect", "msync", "mlock", "munlock", "mlockall", "munlockall",
	[232] = "mincore", "madvise", "remap_file_pages", "mbind", "get_mempolicy", "set_mempolicy",
	[238] = "migrate_pages", "move_pages", "rt_tgsigqueueinfo", "perf_event_open", "accept4",
	[243] = "recvmmsg",
	[260] = "wait4", "prlimit64", "fanotify_init", "fanotify_mark", "name_to_handle_at",
	[265] = "open_by_handle_at", "clock_adjtime", "syncfs", "setns", "sendmmsg",
	[270] = "process_vm_readv", "process_vm_writev", "kcmp", "finit_module", "sched_setattr",
	[275] = "sched_getattr", "renameat2", "seccomp", "getrandom", "memfd_create", "bpf",
	[281] = "execveat", "userfaultfd", "membarrier", "mlock2", "copy_file_range", "preadv2",
	[287] = "pwritev2", "pkey_mprotect", "pkey_alloc", "pkey_free", "statx", "io_pgetevents",
	[293] = "rseq", "kexec_file_load",
};
/* clang-format on */

/* The instruction at that distance from `place`, in bytes; or 0, which is none. */
static uint32_t word_at(struct code_place place, ptrdiff_t distance)
{
	if (distance < -(ptrdiff_t)place.before || distance + A64_BYTES > (ptrdiff_t)place.after)
		return 0;
	return a64_word(place.at + distance);
}

static bool is_call(uint32_t word)
{
	enum a64_kind kind = a64_decode(word).kind;

	return kind == A64_CALL || kind == A64_INDIRECT_CALL;
}

static bool ends_with_call(const uint8_t *bytes, size_t size)
{
	return size >= A64_BYTES && is_call(a64_word(bytes + size - A64_BYTES));
}

static bool is_signal_return(struct code_place place, ptrdiff_t begin)
{
	return word_at(place, begin) == MOV_X8_RT_SIGRETURN &&
	       word_at(place, begin + A64_BYTES) == SVC_0;
}

/* glibc's __startcontext, which may have no name: mov x0, x19; cbnz x0, ...; b ... */
static bool begins_coroutine(struct code_place place, ptrdiff_t begin)
{
	if (is_call(word_at(place, begin - A64_BYTES)))
		return false;
	if (a64_is_hint(word_at(place, begin)))
		begin += A64_BYTES;
	return word_at(place, begin) == MOV_X0_X19 &&
	       (word_at(place, begin + A64_BYTES) & 0xfe00001f) == 0xb4000000;
}

/* The linker's stubs touch only x16 and x17, and end with a jump through one of them. */
static bool is_in_stub(struct code_place place)
{
	for (ptrdiff_t i = 0; i < LONGEST_STUB_INSTRUCTIONS; i++) {
		uint32_t word = word_at(place, i * A64_BYTES);

		if ((word & ~(1U << 5)) == 0xd61f0200) /* br x16 or x17 */
			return true;
		if (!a64_is_hint(word) && ((word & 0x1e) != 16 || a64_decode(word).kind))
			return false;
	}
	return false;
}

static enum code_pattern pattern_at(struct code_place place)
{
	const bool is_return = place.address % A64_BYTES;
	const ptrdiff_t next = is_return;

	/* The vDSO's two instructions have no rule. In the system call, the IP lies past both. */
	if (is_signal_return(place, next) || is_signal_return(place, next - A64_BYTES) ||
	    (is_return && is_signal_return(place, next - 2L * A64_BYTES)))
		return PATTERN_SIGNAL_RETURN;
	if (is_return)
		return begins_coroutine(place, next) ? PATTERN_COROUTINE_START : PATTERN_NONE;
	return is_in_stub(place) ? PATTERN_STUB : PATTERN_NONE;
}

/* The return address is the frame's lowest word, so the record begins just below the frame. */
static struct go_frame go_frame_at(struct code_place place, int32_t bytes)
{
	const uint32_t next = word_at(place, 0);
	const bool has_record = bytes && next != 0xf81f83fd; /* stur x29, [sp, #-8] */

	return (struct go_frame){
		.cfa_offset = bytes,
		.record_at = -bytes - 8,
		.has_record = has_record,
		.has_own_fp = has_record && next != 0xd10023fd && /* sub x29, sp, #8 */
			      word_at(place, A64_BYTES) != 0xd65f03c0, /* ret */
	};
}

/* Perhaps bti c; then adrp x16, PAGE; ldr x17, [x16, #OFFSET]. */
static uint64_t slot_of_stub(struct code_place place, const uint64_t *got_of_32_bit)
{
	const ptrdiff_t at = word_at(place, 0) == A64_BTI_C ? A64_BYTES : 0;
	const uint32_t page = word_at(place, at), load = word_at(place, at + A64_BYTES);

	if (!a64_is_adrp(page) || !a64_is_load(load) || (load >> 5 & 31) != (page & 31))
		return 0;
	return a64_page_of(page, place.address + (uint64_t)at) + a64_load_offset(load);
}

const struct architecture architecture_arm64 = {
	.name = "aarch64",
	.elf_machine = EM_AARCH64,
	.largest_page_bytes = 65536,
	.system_calls = system_calls,
	.system_call_count = ARRAY_SIZE(system_calls),
	/* x0-x30 sp pc */
	.registers = { .count = 33,
		       .sp = 31,
		       .ip = 32,
		       .frame_pointer = 29,
		       .link = 30,
		       .preserved = { 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30 },
		       .preserved_count = 12,
		       .perf_numbers = { 0,  1,	 2,  3,	 4,  5,	 6,  7,	 8,  9,	 10,
					 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21,
					 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32 } },
	/* Past a siginfo_t, the ucontext_t up to its sigcontext, and that one's fault address. */
	.signal_registers_offset = 128 + 176 + 8,
	.address_widths = { 48, 47, 42, 39, 36 },
	.ends_with_call = ends_with_call,
	.pattern_at = pattern_at,
	.go_frame_at = go_frame_at,
	.most_go_frame_bytes = INT16_MAX - 8,
	.jump_slot = R_AARCH64_JUMP_SLOT,
	.global_data = R_AARCH64_GLOB_DAT,
	.relative = R_AARCH64_RELATIVE,
	.indirect_relative = R_AARCH64_IRELATIVE,
	.slot_of_stub = slot_of_stub,
};
