// SPDX-License-Identifier: BSD-2-Clause
/*
 * The scanner: a state machine that gives each packet its meaning, and cuts the segment into runs.
 * It also absorbs the packet errata, so that neither engine meets them.
 */
#include <errno.h>
#include <sys/param.h>

#include "decode/flow/guest_time.h"
#include "decode/flow/scan/internal.h"

/* Begins a run at `last_address`, with the packet just taken. */
static void begin_run(struct scanner *scanner, enum run_begin begin)
{
	scanner->run = scanner->context;
	scanner->run.begin = begin;
	scanner->run.begin_address = scanner->last_address;
	scanner->run.begin_offset = (uint32_t)scanner->offset;
	scanner->run.first = segment_end(scanner->segment);
	scanner->running = true;
	scanner->lost = scanner->context_changed = scanner->context.after_restart = false;
	scanner->fup_meaning = FUP_INTERRUPT;
}

static void end_run(struct scanner *scanner, enum run_end end, uint64_t address, size_t offset)
{
	if (!scanner->running)
		return;
	array_push(&scanner->segment->runs, scanner->run);

	struct run *run = &scanner->segment->runs.items[scanner->segment->runs.count - 1];

	run->end = end;
	run->end_address = address;
	run->end_offset = (uint32_t)offset;
	run->last = segment_end(scanner->segment);
	run->deferrable_bits = scanner->last_tnt_bits;
	scanner->running = scanner->interrupted = scanner->context.after_restart = false;
}

/* take_fup() has left the interrupted address and the FUP's offset in the run. */
static void end_run_at_fup(struct scanner *scanner)
{
	scanner->run.is_aborted = scanner->fup_meaning == FUP_ABORT;
	end_run(scanner, END_INTERRUPT, scanner->run.end_address, scanner->run.end_offset);
}

/* What ran after the last packet is unknown. If that is a FUP, all up to its address has run. */
static void cut_run(struct scanner *scanner, size_t offset)
{
	struct segment_cursor now = segment_end(scanner->segment);
	const struct mark *mark = now.mark > scanner->run.first.mark ?
					  &scanner->segment->marks.items[now.mark - 1] :
					  NULL;

	if (scanner->interrupted)
		end_run(scanner, END_MIDWAY, scanner->run.end_address, scanner->run.end_offset);
	else if (mark && !mark->is_ptwrite && mark->bit == now.bit && mark->tip == now.tip)
		end_run(scanner, END_MIDWAY, mark->address, offset);
	else
		end_run(scanner, END_CUT, 0, offset);
}

/* Cuts the run, and notes why. Further stray packets add nothing until a new run begins. */
static void add_break(struct scanner *scanner, enum flow_reason reason, size_t offset)
{
	struct segment_cursor at = segment_end(scanner->segment);
	struct run run = { .first = at, .last = at, .break_reason = reason };

	if (reason == REASON_STRAY_PACKET && scanner->lost)
		return;
	cut_run(scanner, offset);
	run.begin_offset = run.end_offset = (uint32_t)offset;
	array_push(&scanner->segment->runs, run);
	scanner->lost = true;
	scanner->in_header = false;
}

static void take_tnt(struct scanner *scanner, const struct pt_packet_tnt *tnt, size_t offset)
{
	if (!scanner->running || scanner->interrupted || !tnt->bit_size) {
		add_break(scanner, REASON_STRAY_PACKET, offset);
		return;
	}
	outcomes_reserve(&scanner->segment->outcomes, tnt->bit_size);
	outcomes_add(&scanner->segment->outcomes, tnt->payload, tnt->bit_size);
	scanner->last_tnt_bits = tnt->bit_size;
	scanner->fup_meaning = FUP_INTERRUPT;
}

/* Most TIPs only add a target. One after a FUP or a change of context begins a new run. */
static void take_tip(struct scanner *scanner, size_t offset)
{
	struct psb_segment *segment = scanner->segment;

	if (!scanner->running) {
		add_break(scanner, REASON_STRAY_PACKET, offset);
		begin_run(scanner, BEGIN_MIDWAY);
	} else if (scanner->interrupted) {
		end_run_at_fup(scanner);
		begin_run(scanner,
			  scanner->fup_meaning == FUP_ABORT ? BEGIN_MIDWAY : BEGIN_INTERRUPT);
	} else if (scanner->context_changed) {
		end_run(scanner, END_BRANCH, scanner->last_address, scanner->offset);
		begin_run(scanner, BEGIN_MIDWAY);
	} else {
		array_push(&segment->tips,
			   (struct tip){ scanner->last_address, (uint32_t)segment->outcomes.count,
					 (uint32_t)scanner->offset, scanner->last_tnt_bits });
		scanner->fup_meaning = FUP_INTERRUPT;
	}
}

/*
 * By errata BDM70 and APL12, a PSB or an OVF can name an address although tracing is off. The run
 * that began there has no packets.
 */
static bool may_be_phantom(const struct scanner *scanner)
{
	struct segment_cursor now = segment_end(scanner->segment), first = scanner->run.first;

	return scanner->run.begin == BEGIN_MIDWAY && now.bit == first.bit && now.tip == first.tip &&
	       !scanner->interrupted;
}

static void take_enable(struct scanner *scanner, size_t offset)
{
	if (scanner->running && !may_be_phantom(scanner))
		add_break(scanner, REASON_STRAY_PACKET, offset);
	begin_run(scanner, BEGIN_ENABLE);
}

/*
 * A TIP.PGD has no address if the flow left its ring, or left an address filter by a conditional
 * branch. After an OVF it is no stray packet, but erratum APL11, and `lost` keeps it quiet.
 */
static void take_disable(struct scanner *scanner, bool has_address, size_t offset)
{
	scanner->run.is_disabled = true;
	if (!scanner->running)
		add_break(scanner, REASON_STRAY_PACKET, offset);
	else if (scanner->interrupted)
		end_run_at_fup(scanner);
	else if (has_address)
		end_run(scanner, END_FILTER, scanner->last_address, scanner->offset);
	else
		end_run(scanner, END_DISABLE, 0, scanner->offset);
}

/* Tracing stays off until the driver next starts it, as at a context switch. */
static void take_stop(struct scanner *scanner, size_t offset)
{
	struct psb_segment *segment = scanner->segment;

	if (segment->runs.count && !scanner->running)
		segment->runs.items[segment->runs.count - 1].is_stopped = true;
	add_break(scanner, REASON_STOP_RANGE, offset);
	scanner->lost = false;
}

/* Returns the new mark. No engine sees one that lies outside the runs. */
static struct mark *add_mark(struct scanner *scanner)
{
	struct psb_segment *segment = scanner->segment;
	struct segment_cursor at = segment_end(segment);

	array_push(&segment->marks, (struct mark){ .bit = at.bit,
						   .tip = at.tip,
						   .end_offset = (uint32_t)scanner->offset });
	return &segment->marks.items[at.mark];
}

/* Takes a FUP at which the flow goes on. Only a new width of code needs a new run. */
static void take_status_fup(struct scanner *scanner, size_t offset)
{
	struct psb_segment *segment = scanner->segment;
	enum fup_meaning meaning = scanner->fup_meaning;

	scanner->fup_meaning = FUP_INTERRUPT;
	if (meaning == FUP_PTWRITE) {
		segment->marks.items[segment->marks.count - 1].address = scanner->last_address;
	} else if (scanner->running && !scanner->interrupted &&
		   scanner->context.mode != scanner->run.mode) {
		end_run(scanner, END_MIDWAY, scanner->last_address, offset);
		begin_run(scanner, BEGIN_MIDWAY);
	} else {
		add_mark(scanner)->address = scanner->last_address;
	}
}

static void take_fup(struct scanner *scanner, size_t offset)
{
	enum fup_meaning meaning = scanner->fup_meaning;

	if (scanner->in_header) {
		scanner->header_has_address = true;
		return;
	}
	if (meaning != FUP_INTERRUPT && meaning != FUP_ABORT) {
		take_status_fup(scanner, offset);
		return;
	}
	if (scanner->lost) {
		begin_run(scanner, BEGIN_MIDWAY);
		if (meaning != FUP_ABORT)
			return;
		scanner->fup_meaning = FUP_ABORT;
	}
	if (scanner->running && !scanner->interrupted) {
		scanner->interrupted = true;
		scanner->run.end_address = scanner->last_address;
		scanner->run.end_offset = (uint32_t)MAX(offset, scanner->run.begin_offset);
	} else {
		add_break(scanner, REASON_STRAY_PACKET, offset);
	}
}

/* Takes a FUP, TIP, TIP.PGE or TIP.PGD. */
static void take_address(struct scanner *scanner, const struct pt_packet *packet, size_t offset)
{
	bool has_address = packet->payload.ip.ipc != pt_ipc_suppressed;

	scanner->last_address = packet_address(scanner->last_address, &packet->payload.ip);
	if (packet->type == ppt_tip_pgd)
		take_disable(scanner, has_address, offset);
	else if (!has_address && packet->type == ppt_fup && !scanner->running)
		scanner->fup_meaning = FUP_INTERRUPT;
	else if (!has_address)
		add_break(scanner, REASON_STRAY_PACKET, offset);
	else if (packet->type == ppt_tip)
		take_tip(scanner, offset);
	else if (packet->type == ppt_tip_pge)
		take_enable(scanner, offset);
	else if (packet->type == ppt_fup)
		take_fup(scanner, offset);
}

/*
 * A MODE.Exec gives the width of the code after the next TIP. With event tracing it also comes when
 * only the interrupt flag changes, and then with a FUP. A MODE.TSX gives a transaction's state.
 * While the flow is lost, the FUP of either shows where it is, as erratum SKD010 requires.
 */
static void take_mode(struct scanner *scanner, const struct pt_packet_mode *mode)
{
	bool is_exec = mode->leaf == pt_mol_exec;

	if (is_exec) {
		scanner->context.mode = mode->bits.exec.csl ? 64 : 16 << mode->bits.exec.csd;
		scanner->context_changed |= scanner->context.mode != scanner->run.mode;
	}
	if (scanner->in_header || scanner->interrupted)
		return;
	if (!is_exec && mode->bits.tsx.abrt)
		scanner->fup_meaning = FUP_ABORT;
	else if (!scanner->lost)
		scanner->fup_meaning = FUP_STATUS;
}

/* CR3 bits outside the mask, such as the PCID, can change within one address space. */
static void take_paging(struct scanner *scanner, const struct pt_packet_pip *pip)
{
	const struct trace *trace = scanner->config->trace;
	uint64_t mask = trace->start.cr3_mask ? trace->start.cr3_mask : UINT64_MAX;

	if ((pip->cr3 ^ scanner->context.cr3) & mask || pip->nr != scanner->context.in_guest)
		scanner->context_changed = true;
	scanner->context.cr3 = pip->cr3;
	scanner->context.in_guest = pip->nr;
}

/* A guest's TSC also comes outside a header, as when the CPU's frequency changes. */
static bool is_guests_tsc(const struct scanner *scanner, uint64_t tsc)
{
	const struct stream *stream = scanner->stream;
	size_t offset = (size_t)(scanner->segment->bytes - stream->bytes) + scanner->offset;
	struct tsc_bounds bounds;

	if (scanner->in_header)
		return scanner->has_guest_time;
	return scanner->context.in_guest ||
	       guest_time_find(scanner->config->guest_time, stream, offset,
			       &(struct psb_header){ .tsc = tsc }, &bounds);
}

static void take_tsc(struct scanner *scanner, uint64_t tsc)
{
	if (!scanner->config->decodes_guests && is_guests_tsc(scanner, tsc))
		return;
	timing_tsc(&scanner->timing, tsc);
	segment_add_time_point(scanner->segment, tsc,
			       scanner->in_header ? TIME_FROM_PSB : TIME_FROM_RESTART);
	scanner->context.after_restart = !scanner->in_header;
}

static void take_header_end(struct scanner *scanner)
{
	if (scanner->in_header && scanner->header_has_address && !scanner->running) {
		begin_run(scanner, BEGIN_MIDWAY);
		scanner->run.in_guest |= scanner->has_guest_time;
	}
	scanner->in_header = false;
}

static void take_ptwrite(struct scanner *scanner, const struct pt_packet_ptw *ptw, size_t offset)
{
	struct segment_cursor at = segment_end(scanner->segment);
	struct mark *mark = add_mark(scanner);

	if (!scanner->running)
		array_push(&scanner->segment->runs,
			   (struct run){ .first = at,
					 .last = at,
					 .begin_offset = (uint32_t)offset,
					 .cr3 = scanner->context.cr3,
					 .after_restart = scanner->context.after_restart,
					 .is_lone_ptwrite = true,
					 .in_guest = scanner->context.in_guest });
	mark->is_ptwrite = true;
	mark->payload = ptw->payload;
	if (ptw->ip)
		scanner->fup_meaning = FUP_PTWRITE;
}

void scanner_take_packet(struct scanner *scanner, const struct pt_packet *packet)
{
	struct timing *timing = &scanner->timing;
	size_t offset = scanner->offset;
	bool has_new_time = false;

	scanner->offset += packet->size;
	switch (packet->type) {
	case ppt_psb:
		scanner->in_header = !offset;
		break;
	case ppt_psbend:
		take_header_end(scanner);
		break;
	case ppt_tnt_8:
	case ppt_tnt_64:
		take_tnt(scanner, &packet->payload.tnt, offset);
		break;
	case ppt_fup:
	case ppt_tip:
	case ppt_tip_pge:
	case ppt_tip_pgd:
		take_address(scanner, packet, offset);
		break;
	case ppt_mode:
		take_mode(scanner, &packet->payload.mode);
		break;
	case ppt_pip:
		take_paging(scanner, &packet->payload.pip);
		break;
	case ppt_ovf:
		add_break(scanner, REASON_OVERFLOW, offset);
		scanner->last_address = 0;
		scanner->fup_meaning = FUP_INTERRUPT;
		break;
	case ppt_ptw:
		take_ptwrite(scanner, &packet->payload.ptw, offset);
		break;
	case ppt_exstop:
		if (packet->payload.exstop.ip)
			scanner->fup_meaning = FUP_STATUS;
		break;
	case ppt_stop:
		take_stop(scanner, offset);
		break;
	case ppt_tsc:
		take_tsc(scanner, packet->payload.tsc.tsc);
		break;
	case ppt_tma:
		timing_tma(timing, scanner->config, &packet->payload.tma);
		break;
	case ppt_cbr:
		timing_cbr(timing, scanner->config, packet->payload.cbr.ratio);
		break;
	case ppt_mtc:
		has_new_time = timing_mtc(timing, scanner->config, packet->payload.mtc.ctc);
		break;
	case ppt_cyc:
		has_new_time = timing_cyc(timing, packet->payload.cyc.value);
		break;
	default: /* PAD, VMCS, MNT, the power packets, and those of enum packet_extra */
		break;
	}
	if (has_new_time)
		segment_add_time_point(scanner->segment, timing_now(timing), TIME_FROM_ESTIMATE);
}

bool scanner_take_next(struct scanner *scanner, struct packet_reader *reader)
{
	unsigned int errata = scanner->config->errata;
	const uint8_t *at = reader->bytes + scanner->offset;
	struct packet packet;

	reader->offset = scanner->offset;

	int error = packet_read(reader, &packet);

	if (error == -ENODATA)
		return false;
	if (error || (packet.extra == EXTRA_BAD_TMA && !(errata & ERRATUM_SKZ84))) {
		add_break(scanner, REASON_UNKNOWN_PACKET, scanner->offset);
		return false;
	}
	if (errata & ERRATUM_SKD007 && packet.ipt.type == ppt_cyc && packet.ipt.size == 2 &&
	    reader->offset < reader->size && !memcmp(at + 1, "\x02\xf3", 2)) {
		scanner->offset++; /* an OVF packet has overwritten the second byte */
		return true;
	}
	scanner_take_packet(scanner, &packet.ipt);
	if (packet.has_fup)
		scanner->fup_meaning = FUP_STATUS;
	return true;
}

void scanner_finish(struct scanner *scanner, size_t size, const struct psb_header *next)
{
	bool whole = scanner->offset == size && !scanner->interrupted;

	if (size > SEGMENT_MAX_BYTES && !scanner->lost)
		add_break(scanner, REASON_NO_PSB, SEGMENT_MAX_BYTES);
	if (scanner->in_header && scanner->header_has_address)
		add_break(scanner, REASON_CUT_SHORT, scanner->offset);
	if (scanner->running && !(whole && next && next->running)) {
		if (whole && next && !next->is_cut && may_be_phantom(scanner))
			scanner->running = false;
		else
			add_break(scanner, REASON_CUT_SHORT, scanner->offset);
	}
	if (!next)
		return;
	if (next->tsc)
		segment_add_time_point(scanner->segment, next->tsc, TIME_FROM_PSB);
	end_run(scanner, END_MIDWAY, next->address, size);
}
