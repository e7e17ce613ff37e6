// SPDX-License-Identifier: BSD-2-Clause
/*
 * The table of all kinds of record, and access to a record's members through it. Every name here is
 * part of the file format. The order of kinds and fields decides only the string slots and the
 * order of the printed fields.
 */
#include "common/record/schema.h"

#include <errno.h>
#include <string.h>

#include "common/memory.h"
#include "common/record/codec.h"

/* clang-format off */
#define FIELD(text, kind, member) \
	{ .name = (text), .type = FIELD_##kind, .offset = offsetof(struct record, member) }
#define CHOICE(text, member, names) \
	{ .name = (text), .type = FIELD_CHOICE, .offset = offsetof(struct record, member), \
	  .choices = &(names) }
#define OPTIONAL_TEXT(text, member) \
	{ .name = (text), .type = FIELD_TEXT, .offset = offsetof(struct record, member), \
	  .is_optional = true }
#define OPTIONAL_CHOICE(text, member, names) \
	{ .name = (text), .type = FIELD_CHOICE, .offset = offsetof(struct record, member), \
	  .choices = &(names), .is_optional = true }
#define OPTIONAL_UINT64(text, member) \
	{ .name = (text), .type = FIELD_UINT64, .offset = offsetof(struct record, member), \
	  .is_optional = true }
#define OPTIONAL_BOOL(text, member) \
	{ .name = (text), .type = FIELD_BOOL, .offset = offsetof(struct record, member), \
	  .is_optional = true }
#define NAMES(...) \
	.names = (const char *const[]){ __VA_ARGS__ }, \
	.count = ARRAY_SIZE(((const char *const[]){ __VA_ARGS__ }))
#define TASK_FIELDS \
	FIELD("pid", UINT32, pid), FIELD("comm", TEXT, task.comm), FIELD("cr3", ADDRESS, task.cr3)
#define PARENT_FIELDS \
	FIELD("parent_pid", UINT32, task.parent_pid), FIELD("parent_tid", UINT32, task.parent_tid)
#define WAKER_FIELDS \
	FIELD("waker_pid", UINT32, wakeup.waker_pid), FIELD("waker_tid", UINT32, wakeup.waker_tid), \
	OPTIONAL_CHOICE("source", wakeup.source, wakeup_sources)

/* docs/format.md, "What a reader does not know", says why each of these is vital or not. */
static const struct schema_choices sources = { NAMES("none", "cpu", "thread", "step") };
static const struct schema_choices gap_causes = { NAMES("overrun", "resume", "size_limit",
	"write_failed", "cpu_offline", "thread_start", "stopped", "vmx") };
static const struct schema_choices trigger_kinds = { NAMES("calls", "spans", "hits") };
static const struct schema_choices trigger_causes = {
	NAMES("entry", "slow_call", "signal", "by_hand", [SCHEMA_STUCK_CALL] = "stuck_call"),
	.is_vital = true };
static const struct schema_choices call_ends = {
	NAMES("returned", "unwound", "running"), .is_vital = true };
static const struct schema_choices wakeup_sources = {
	NAMES("plain", "timer", "disk", "network", "unknown") };
static const struct schema_choices calls_choices = { NAMES("none", "listed", "auto") };
static const struct schema_choices timed_begins = {
	NAMES("called", "tail_called", "resumed"), .is_vital = true };
static const struct schema_choices timed_ends = {
	NAMES("returned", "unwound", "cut"), .is_vital = true };
static const struct schema_choices fiber_events = { NAMES("born", "runs", "parks", "ready", "yields",
	"ends", "pauses_all", "resumes_all", "hits"), .is_vital = true };
static const struct schema_choices fiber_sources = {
	NAMES("nothing", "fiber", "timer", "poller", "runtime", "collector") };
const struct schema_choices schema_leave_states = { NAMES([LEAVE_PREEMPTED] = "preempted",
	[LEAVE_STOPPED] = "stopped", [LEAVE_BLOCKED] = "blocked", [LEAVE_DEAD] = "dead") };
const struct schema_choices schema_sample_causes = {
	NAMES("timer", "switch_out", "trigger", "waking", "parking"), .is_vital = true };
const struct schema_choices schema_stack_ends = {
	NAMES("whole", "depth_limit", "unreadable", "no_rule") };
const struct schema_choices schema_activities = {
	NAMES("unknown", "user", "system_call", "page_fault", "kernel") };

const struct record_schema record_schemas[] = {
	[RECORD_START] = { "start", FORM_EVENT, {
		FIELD("version", UINT32, start.version),
		CHOICE("source", start.source, sources),
		FIELD("sample_hz", UINT32, start.sample_hz),
		FIELD("system_wide", BOOL, start.system_wide),
		FIELD("circular", BOOL, start.circular),
		FIELD("has_scheduling", BOOL, start.has_scheduling),
		FIELD("cr3_mask", ADDRESS, start.cr3_mask),
		FIELD("tool_version", TEXT, start.tool_version),
		FIELD("kernel_release", TEXT, start.kernel_release),
		OPTIONAL_TEXT("left_out", start.left_out),
		OPTIONAL_CHOICE("calls", start.calls, calls_choices),
		OPTIONAL_TEXT("architecture", start.architecture) } },
	[RECORD_END] = { "end", FORM_EVENT, {
		FIELD("emitted", UINT64, end.emitted),
		FIELD("written", UINT64, end.written),
		FIELD("dropped", UINT64, end.dropped),
		FIELD("switches_until_ns", UINT64, end.switches_until_ns) } },
	[RECORD_CLOCK] = { "clock", FORM_EVENT, {
		FIELD("tsc", UINT64, clock.tsc),
		FIELD("error_ns", UINT32, clock.error_ns) } },
	[RECORD_PT_CONFIG] = { "pt_config", FORM_EVENT, {
		FIELD("config", ADDRESS, pt_config.config),
		FIELD("user", BOOL, pt_config.user),
		FIELD("kernel", BOOL, pt_config.kernel),
		FIELD("intel", BOOL, pt_config.intel),
		FIELD("family", UINT32, pt_config.family),
		FIELD("model", UINT32, pt_config.model),
		FIELD("stepping", UINT32, pt_config.stepping),
		FIELD("mtc_period", UINT32, pt_config.mtc_period),
		FIELD("art_numerator", UINT32, pt_config.art_numerator),
		FIELD("art_denominator", UINT32, pt_config.art_denominator),
		FIELD("nominal_ratio", UINT32, pt_config.nominal_ratio) } },
	[RECORD_PT_FILTER] = { "pt_filter", FORM_EVENT, {
		FIELD("stop", BOOL, pt_filter.stop),
		FIELD("begin", ADDRESS, pt_filter.begin),
		FIELD("end", ADDRESS, pt_filter.end),
		FIELD("path", TEXT, pt_filter.path) } },
	[RECORD_STREAM] = { "stream", FORM_EVENT, {
		FIELD("per_thread", BOOL, stream.id.per_thread),
		FIELD("stream", UINT32, stream.id.number),
		FIELD("bytes", UINT64, stream.bytes),
		FIELD("buffer_bytes", UINT64, stream.buffer_bytes),
		FIELD("begin_ns", UINT64, stream.begin_ns),
		FIELD("end_ns", UINT64, stream.end_ns),
		FIELD("wrapped", BOOL, stream.wrapped) } },
	[RECORD_GAP] = { "gap", FORM_EVENT, {
		FIELD("per_thread", BOOL, gap.id.per_thread),
		FIELD("stream", UINT32, gap.id.number),
		CHOICE("cause", gap.cause, gap_causes),
		FIELD("offset", UINT64, gap.offset),
		FIELD("end_ns", UINT64, gap.end_ns) } },
	[RECORD_LOSS] = { "loss", FORM_EVENT, {
		FIELD("what", TEXT, loss.what),
		FIELD("count", UINT64, loss.count),
		FIELD("since_ns", UINT64, loss.since_ns) } },
	[RECORD_TASK] = { "task", FORM_NAMES_AND_EVENT, {
		TASK_FIELDS,
		PARENT_FIELDS,
		FIELD("start_ns", UINT64, task.start_ns),
		FIELD("on_cpu", BOOL, task.on_cpu),
		FIELD("cpu", UINT32, cpu),
		FIELD("bystander", BOOL, task.bystander) } },
	[RECORD_FORK] = { "fork", FORM_NAMES_AND_EVENT, { TASK_FIELDS, PARENT_FIELDS } },
	[RECORD_EXEC] = { "exec", FORM_NAMES_AND_EVENT, {
		TASK_FIELDS, FIELD("old_tid", UINT32, task.old_tid) } },
	[RECORD_EXIT] = { "exit", FORM_EVENT, {
		TASK_FIELDS,
		FIELD("status", UINT32, task.status),
		FIELD("last", BOOL, task.last) } },
	[RECORD_COMM] = { "comm", FORM_NAMES_AND_EVENT, {
		FIELD("comm", TEXT, task.comm),
		FIELD("exec", BOOL, task.exec) } },
	[RECORD_MAPPING] = { "mapping", FORM_MODULE_AND_EVENT, {
		FIELD("start", ADDRESS, mapping.start),
		FIELD("size", ADDRESS, mapping.size),
		FIELD("file_offset", ADDRESS, mapping.file_offset),
		FIELD("image_address", ADDRESS, mapping.image_address),
		FIELD("module_id", UINT32, mapping.module_id),
		FIELD("build_id", BUILD_ID, mapping.build_id),
		FIELD("image", TEXT, mapping.image),
		FIELD("path", TEXT, mapping.path) } },
	[RECORD_CODE] = { "code", FORM_CODE_AND_EVENT, { FIELD("address", ADDRESS, code.address) } },
	[RECORD_KERNEL_SYMBOL] = { "kernel_symbol", FORM_EVENT, {
		FIELD("address", ADDRESS, kernel_symbol.address),
		FIELD("size", UINT64, kernel_symbol.size),
		FIELD("name", TEXT, kernel_symbol.name),
		FIELD("module", TEXT, kernel_symbol.module) } },
	[RECORD_SWITCH] = { "switch", FORM_SWITCH, {
		FIELD("outgoing_pid", UINT32, pid),
		FIELD("incoming_pid", UINT32, sched_switch.next_pid),
		FIELD("incoming_weight", INT32, sched_switch.next_priority) } },
	[RECORD_WAKEUP] = { "wakeup", FORM_WAKEUP, { FIELD("woken_pid", UINT32, pid), WAKER_FIELDS } },
	[RECORD_SAMPLE] = { .name = "sample", .form = FORM_BACKTRACE },
	[RECORD_PAUSE] = { .name = "pause", .form = FORM_EVENT },
	[RECORD_RESUME] = { .name = "resume", .form = FORM_EVENT },
	[RECORD_TRIGGER] = { "trigger", FORM_EVENT, {
		CHOICE("cause", trigger.cause, trigger_causes),
		FIELD("name", TEXT, trigger.name),
		FIELD("address", ADDRESS, trigger.address),
		FIELD("begin_ns", UINT64, trigger.begin_ns),
		FIELD("frozen_ns", UINT64, trigger.frozen_ns),
		FIELD("cpu", UINT32, cpu),
		CHOICE("ended", trigger.ended, call_ends),
		FIELD("gone_ns", UINT64, trigger.gone_ns),
		OPTIONAL_TEXT("captured1", trigger.captured[0]),
		OPTIONAL_TEXT("captured2", trigger.captured[1]),
		OPTIONAL_TEXT("captured3", trigger.captured[2]),
		OPTIONAL_TEXT("captured4", trigger.captured[3]),
		OPTIONAL_TEXT("captured5", trigger.captured[4]),
		OPTIONAL_TEXT("captured6", trigger.captured[5]),
		OPTIONAL_TEXT("captured7", trigger.captured[6]) } },
	[RECORD_CALLS] = { "calls", FORM_EVENT, {
		FIELD("name", TEXT, calls.name),
		FIELD("timed", UINT64, calls.timed),
		FIELD("untimed", UINT64, calls.untimed),
		FIELD("max_ns", UINT64, calls.max_ns),
		FIELD("slower_than_ns", UINT64, calls.slower_than_ns),
		FIELD("slow", UINT64, calls.slow),
		OPTIONAL_UINT64("trigger", calls.trigger),
		OPTIONAL_CHOICE("kind", calls.kind, trigger_kinds),
		OPTIONAL_TEXT("until", calls.until),
		OPTIONAL_UINT64("probe_ns", calls.probe_ns),
		OPTIONAL_UINT64("hit_probe_ns", calls.hit_probe_ns),
		OPTIONAL_UINT64("unprobed_ns", calls.unprobed_ns),
		OPTIONAL_UINT64("estimated_calls", calls.unprobed_calls.count),
		OPTIONAL_BOOL("estimate_is_low", calls.unprobed_calls.is_low) } },
	[RECORD_DURATIONS] = { "durations", FORM_EVENT, {
		FIELD("least_ns", UINT64, durations.least_ns),
		FIELD("most_ns", UINT64, durations.most_ns),
		FIELD("count", UINT64, durations.count),
		OPTIONAL_UINT64("trigger", durations.trigger) } },
	[RECORD_COMMAND_LINE] = { "command_line", FORM_EVENT, {
		FIELD("text", TEXT, command_line.text) } },
	[RECORD_EARLY_WAKEUP] = { "early_wakeup", FORM_EVENT, {
		WAKER_FIELDS, FIELD("cpu", UINT32, cpu) } },
	[RECORD_OCCUPANT] = { "occupant", FORM_EVENT, {
		FIELD("begin_ns", UINT64, span.begin_ns), FIELD("cpu", UINT32, cpu) } },
	[RECORD_MIGRATION] = { "migration", FORM_EVENT, { FIELD("cpu", UINT32, cpu) } },
	[RECORD_THROTTLE] = { "throttle", FORM_EVENT, { FIELD("begin_ns", UINT64, span.begin_ns) } },
	[RECORD_RESTART] = { "restart", FORM_EVENT, { FIELD("begin_ns", UINT64, span.begin_ns) } },
	[RECORD_TIMED_CALL] = { "timed_call", FORM_EVENT, {
		FIELD("address", ADDRESS, timed_call.address),
		FIELD("begin_ns", UINT64, timed_call.begin_ns),
		FIELD("probe_ns", UINT64, timed_call.probe_ns),
		FIELD("begin_cpu", UINT32, timed_call.begin_cpu),
		FIELD("cpu", UINT32, cpu),
		OPTIONAL_CHOICE("begun", timed_call.begun, timed_begins),
		OPTIONAL_CHOICE("ended", timed_call.ended, timed_ends),
		OPTIONAL_UINT64("called_ns", timed_call.called_ns) } },
	[RECORD_UNTIMED_FUNCTION] = { "untimed_function", FORM_EVENT, {
		FIELD("name", TEXT, untimed_function.name),
		FIELD("calls_per_second", UINT64, untimed_function.calls_per_second),
		FIELD("reason", TEXT, untimed_function.reason),
		OPTIONAL_UINT64("estimated_calls", untimed_function.unprobed_calls.count),
		OPTIONAL_BOOL("estimate_is_low", untimed_function.unprobed_calls.is_low) } },
	[RECORD_INTERPRETED_FRAME] = { "interpreted_frame", FORM_EVENT, {
		FIELD("id", UINT32, interpreted_frame.id),
		FIELD("name", TEXT, interpreted_frame.name),
		FIELD("file", TEXT, interpreted_frame.file),
		FIELD("first_line", UINT32, interpreted_frame.first_line),
		FIELD("line", UINT32, interpreted_frame.line),
		FIELD("standard_library", BOOL, interpreted_frame.is_standard_library) } },
	[RECORD_FIBER] = { "fiber", FORM_EVENT, {
		CHOICE("event", fiber.event, fiber_events),
		FIELD("id", ADDRESS, fiber.id),
		OPTIONAL_UINT64("number", fiber.number),
		OPTIONAL_UINT64("function", fiber.function),
		OPTIONAL_UINT64("other", fiber.other),
		OPTIONAL_CHOICE("source", fiber.source, fiber_sources),
		OPTIONAL_TEXT("words", fiber.words),
		OPTIONAL_UINT64("due_ns", fiber.due_ns),
		OPTIONAL_UINT64("seen_ns", fiber.seen_ns),
		OPTIONAL_UINT64("followed_ns", fiber.followed_ns) } },
};
/* clang-format on */
_Static_assert(ARRAY_SIZE(record_schemas) == RECORD_KIND_COUNT, "each kind needs a schema");

const char *record_kind_name(enum record_kind kind)
{
	return record_schemas[kind].name;
}

const char *record_gap_reason(enum gap_cause cause)
{
	static const char *const reasons[] = {
		[GAP_OVERRUN] = "buffer full",
		[GAP_RESUME] = "resumed before tracing did",
		[GAP_SIZE_LIMIT] = "size limit reached",
		[GAP_WRITE_FAILED] = "trace could not be written",
		[GAP_CPU_OFFLINE] = "CPU offline",
		[GAP_THREAD_START] = "thread not yet traced",
		[GAP_STOPPED] = "tracing stopped",
		[GAP_VMX] = "VMX turned tracing off",
	};
	_Static_assert(ARRAY_SIZE(reasons) == GAP_CAUSE_COUNT, "each cause needs a reason");

	return cause < GAP_CAUSE_COUNT ? reasons[cause] : "unknown cause";
}

const char *record_call_end_name(enum call_end ended)
{
	return call_ends.names[ended];
}

bool record_captured(const struct record_trigger *trigger, size_t index,
		     struct captured_value *value)
{
	const char *stored = index < RECORD_MAX_CAPTURED ? trigger->captured[index] : NULL;
	const char *equals = stored ? strchr(stored, '=') : NULL;

	if (!equals)
		return false;
	snprintf(value->item, sizeof(value->item), "%.*s", (int)(equals - stored), stored);
	value->text = equals + 1;
	value->is_string = strstr(value->item, ":string");
	return true;
}

const char *schema_choice_name(const struct schema_choices *choices, uint64_t value)
{
	return value < choices->count ? choices->names[value] : NULL;
}

/* Takes lower-case hex, as build_id_text() writes it. */
static int build_id_from_text(const char *text, struct build_id *build_id)
{
	size_t length = strlen(text);

	if (length % 2 || length > 2 * sizeof(build_id->bytes) ||
	    strspn(text, "0123456789abcdef") != length)
		return -EINVAL;
	build_id->size = (uint8_t)(length / 2);
	for (size_t i = 0; i < build_id->size; i++)
		build_id->bytes[i] =
			(uint8_t)strtoul((char[]){ text[2 * i], text[2 * i + 1], '\0' }, NULL, 16);
	return 0;
}

uint64_t schema_get_number(const struct schema_field *field, const struct record *record)
{
	const void *member = (const char *)record + field->offset;

	if (field->type == FIELD_BOOL)
		return *(const bool *)member;
	if (field->type == FIELD_UINT64 || field->type == FIELD_ADDRESS)
		return *(const uint64_t *)member;
	return *(const uint32_t *)member;
}

const char *schema_get_text(const struct schema_field *field, const struct record *record,
			    struct build_id_text *scratch)
{
	const void *member = (const char *)record + field->offset;

	if (field->type == FIELD_BUILD_ID) {
		*scratch = build_id_text(member);
		return scratch->text;
	}
	return *(const char *const *)member ? *(const char *const *)member : "";
}

bool schema_is_absent(const struct schema_field *field, const struct record *record)
{
	struct build_id_text unused;

	if (!field->is_optional)
		return false;
	return schema_is_text(field) ? !schema_get_text(field, record, &unused)[0] :
				       !schema_get_number(field, record);
}

int schema_set_number(const struct schema_field *field, struct record *record, uint64_t number)
{
	void *member = (char *)record + field->offset;

	/* Cutting an enumerator to 32 bits could turn it into a known one. */
	if (schema_is_text(field) || (field->choices && number > UINT32_MAX))
		return -EINVAL;
	if (field->type == FIELD_BOOL)
		*(bool *)member = number;
	else if (field->type == FIELD_UINT64 || field->type == FIELD_ADDRESS)
		*(uint64_t *)member = number;
	else
		*(uint32_t *)member = (uint32_t)number;
	return 0;
}

int schema_set_text(const struct schema_field *field, struct record *record, const char *text)
{
	void *member = (char *)record + field->offset;

	if (field->type == FIELD_BUILD_ID)
		return build_id_from_text(text, member);
	if (field->type == FIELD_TEXT)
		*(const char **)member = text;
	return field->type == FIELD_TEXT ? 0 : -EINVAL;
}
