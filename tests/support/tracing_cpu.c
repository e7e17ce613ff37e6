// SPDX-License-Identifier: BSD-2-Clause
#include "tests/support/tracing_cpu.h"

#include <assert.h>

#define SHORT_TNT_BITS 6
#define LONG_TNT_BITS 47
#define CORE_RATIO (2 * TRACING_NOMINAL_RATIO)

/* Well before the eight bits of an MTC packet wrap, a TSC packet is written. */
#define MAX_SILENT_MTCS 200

struct record_pt_config tracing_config(const struct tracing_settings *settings)
{
	uint64_t always = 1 << 0 | 1 << 10 | 1 << 13 | TRACING_MTC_PERIOD << 14;

	return (struct record_pt_config){
		.config = always | settings->cyc << 1 | settings->mtc << 9 |
			  !settings->compress_returns << 11,
		.user = true,
		.intel = true,
		.family = 6,
		.model = 0x8c,
		.mtc_period = TRACING_MTC_PERIOD,
		.art_numerator = TRACING_TICKS_PER_CRYSTAL,
		.art_denominator = 1,
		.nominal_ratio = TRACING_NOMINAL_RATIO,
	};
}

static void put(struct tracing_cpu *cpu, struct pt_packet packet)
{
	struct pt_config config = { .size = sizeof(config),
				    .begin = cpu->scratch,
				    .end = cpu->scratch + sizeof(cpu->scratch) };

	if (!cpu->encoder)
		cpu->encoder = pt_alloc_encoder(&config);
	pt_enc_sync_set(cpu->encoder, 0);

	int size = pt_enc_next(cpu->encoder, &packet);

	assert(size > 0);
	for (int i = 0; i < size; i++)
		array_push(&cpu->bytes, cpu->scratch[i]);
	cpu->since_psb += (size_t)size;
}

static void put_address(struct tracing_cpu *cpu, enum pt_packet_type type, uint64_t address)
{
	uint64_t changed = address ^ cpu->last_address;
	struct pt_packet_ip ip = { pt_ipc_sext_48, address };

	if (!address)
		ip.ipc = pt_ipc_suppressed;
	else if (!(changed >> 16))
		ip.ipc = pt_ipc_update_16;
	else if (!(changed >> 32))
		ip.ipc = pt_ipc_update_32;
	put(cpu, (struct pt_packet){ .type = type, .payload.ip = ip });
	if (address)
		cpu->last_address = address;
}

static void put_tsc(struct tracing_cpu *cpu)
{
	uint64_t crystals = cpu->tsc / TRACING_TICKS_PER_CRYSTAL;
	struct pt_packet_tma tma = { (uint16_t)crystals, cpu->tsc % TRACING_TICKS_PER_CRYSTAL };

	put(cpu, (struct pt_packet){ .type = ppt_tsc, .payload.tsc = { cpu->tsc } });
	if (cpu->settings.mtc)
		put(cpu, (struct pt_packet){ .type = ppt_tma, .payload.tma = tma });
	cpu->last_mtc = crystals >> TRACING_MTC_PERIOD;
	cpu->last_cyc_tsc = cpu->tsc;
}

static void put_cycles(struct tracing_cpu *cpu, uint64_t tsc)
{
	uint64_t cycles = (tsc - cpu->last_cyc_tsc) * CORE_RATIO / TRACING_NOMINAL_RATIO;

	if (!cpu->settings.cyc || !cycles || cycles < cpu->settings.cyc_threshold)
		return;
	put(cpu, (struct pt_packet){ .type = ppt_cyc, .payload.cyc = { cycles } });
	cpu->last_cyc_tsc = tsc;
}

static void put_time(struct tracing_cpu *cpu)
{
	uint64_t mtc = cpu->tsc / TRACING_TICKS_PER_CRYSTAL >> TRACING_MTC_PERIOD;

	if (cpu->settings.mtc && mtc - cpu->last_mtc > MAX_SILENT_MTCS)
		put_tsc(cpu);
	while (cpu->settings.mtc && cpu->last_mtc < mtc) {
		put_cycles(cpu,
			   (++cpu->last_mtc << TRACING_MTC_PERIOD) * TRACING_TICKS_PER_CRYSTAL);
		put(cpu, (struct pt_packet){ .type = ppt_mtc,
					     .payload.mtc = { (uint8_t)cpu->last_mtc } });
	}
	put_cycles(cpu, cpu->tsc);
}

static void put_mode(struct tracing_cpu *cpu)
{
	struct pt_packet packet = { .type = ppt_mode, .payload.mode.leaf = pt_mol_exec };

	packet.payload.mode.bits.exec =
		pt_set_exec_mode(cpu->settings.is_32_bit ? ptem_32bit : ptem_64bit);
	put(cpu, packet);
}

void tracing_flush(struct tracing_cpu *cpu)
{
	enum pt_packet_type type = cpu->tnt.bit_size > SHORT_TNT_BITS ? ppt_tnt_64 : ppt_tnt_8;

	if (cpu->tnt.bit_size)
		put(cpu, (struct pt_packet){ .type = type, .payload.tnt = cpu->tnt });
	cpu->tnt = (struct pt_packet_tnt){ 0 };
	array_for_each(address, &cpu->deferred)
		put_address(cpu, ppt_tip, *address);
	cpu->deferred.count = 0;
}

void tracing_packet(struct tracing_cpu *cpu, struct pt_packet packet)
{
	tracing_flush(cpu);
	put(cpu, packet);
}

void tracing_address(struct tracing_cpu *cpu, enum pt_packet_type type, uint64_t address)
{
	tracing_flush(cpu);
	put_time(cpu);
	put_address(cpu, type, address);
}

void tracing_psb(struct tracing_cpu *cpu, uint64_t address)
{
	tracing_packet(cpu, (struct pt_packet){ .type = ppt_psb });
	cpu->has_psb = true;
	cpu->since_psb = cpu->last_address = cpu->return_count = 0;
	put_tsc(cpu);
	put(cpu, (struct pt_packet){ .type = ppt_cbr, .payload.cbr = { CORE_RATIO } });
	if (cpu->cr3)
		put(cpu, (struct pt_packet){ .type = ppt_pip, .payload.pip = { .cr3 = cpu->cr3 } });
	put_mode(cpu);
	if (cpu->enabled)
		put_address(cpu, ppt_fup, address);
	put(cpu, (struct pt_packet){ .type = ppt_psbend });
}

void tracing_enable(struct tracing_cpu *cpu, uint64_t address)
{
	if (!cpu->has_psb)
		tracing_psb(cpu, 0);
	if (cpu->settings.tsc_on_enable)
		put_tsc(cpu);
	tracing_address(cpu, ppt_tip_pge, address);
	cpu->enabled = true;
}

static void add_bit(struct tracing_cpu *cpu, bool taken)
{
	if (!cpu->tnt.bit_size)
		put_time(cpu);
	cpu->tnt.payload = cpu->tnt.payload << 1 | taken;
	if (++cpu->tnt.bit_size == (cpu->settings.long_tnt ? LONG_TNT_BITS : SHORT_TNT_BITS))
		tracing_flush(cpu);
}

static void add_indirect(struct tracing_cpu *cpu, uint64_t target)
{
	if (cpu->settings.defer_tips && cpu->tnt.bit_size)
		array_push(&cpu->deferred, target);
	else
		tracing_address(cpu, ppt_tip, target);
}

static void add_call(struct tracing_cpu *cpu, uint64_t next)
{
	cpu->returns[cpu->return_top++ % TRACING_RETURN_DEPTH] = next;
	cpu->return_count += cpu->return_count < TRACING_RETURN_DEPTH;
}

static void add_return(struct tracing_cpu *cpu, uint64_t target)
{
	bool matches = false;

	if (cpu->return_count) {
		cpu->return_count--;
		matches = cpu->returns[--cpu->return_top % TRACING_RETURN_DEPTH] == target;
	}
	if (matches && cpu->settings.compress_returns && !cpu->spells_out_return) {
		add_bit(cpu, true);
		return;
	}
	if (cpu->settings.empties_returns)
		cpu->return_count = 0;
	tracing_address(cpu, ppt_tip, target);
}

void tracing_step(struct tracing_cpu *cpu, enum instruction_kind kind, uint64_t next,
		  uint64_t target)
{
	if ((kind == INSTRUCTION_CALL && target != next) || kind == INSTRUCTION_INDIRECT_CALL)
		add_call(cpu, next);
	if (kind == INSTRUCTION_CONDITIONAL)
		add_bit(cpu, target != next);
	else if (kind == INSTRUCTION_RETURN)
		add_return(cpu, target);
	else if (kind == INSTRUCTION_INDIRECT_CALL || kind == INSTRUCTION_INDIRECT_JUMP)
		add_indirect(cpu, target);
	else if (kind >= INSTRUCTION_FAR_CALL && kind <= INSTRUCTION_FAR_JUMP)
		tracing_address(cpu, ppt_tip, target);
	if (cpu->settings.psb_bytes && cpu->since_psb >= cpu->settings.psb_bytes)
		tracing_psb(cpu, target);
}

void tracing_disable(struct tracing_cpu *cpu, uint64_t target)
{
	tracing_address(cpu, ppt_tip_pgd, target);
	cpu->enabled = false;
}

void tracing_interrupt(struct tracing_cpu *cpu, uint64_t address, uint64_t handler)
{
	tracing_address(cpu, ppt_fup, address);
	put_address(cpu, handler ? ppt_tip : ppt_tip_pgd, handler);
	cpu->enabled = handler;
}

void tracing_overflow(struct tracing_cpu *cpu, uint64_t address)
{
	tracing_packet(cpu, (struct pt_packet){ .type = ppt_ovf });
	cpu->last_address = cpu->return_count = 0;
	tracing_address(cpu, ppt_fup, address);
}

void tracing_free(struct tracing_cpu *cpu)
{
	pt_free_encoder(cpu->encoder);
	cpu->encoder = NULL;
	array_free(&cpu->bytes);
	array_free(&cpu->deferred);
}
