/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Stands in for libipt where Debian has none. It declares the part of libipt's interface by which
 * iptbpf reads and writes single packets, and packets.c implements that. no_libipt_test holds it
 * against the real library.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum pt_error_code {
	pte_ok,
	pte_bad_opc,
	pte_eos
};

/* clang-format off */
enum pt_packet_type {
	ppt_invalid, ppt_unknown, ppt_pad, ppt_psb, ppt_psbend, ppt_fup, ppt_tip, ppt_tip_pge,
	ppt_tip_pgd, ppt_tnt_8, ppt_tnt_64, ppt_mode, ppt_pip, ppt_vmcs, ppt_cbr, ppt_tsc, ppt_tma,
	ppt_mtc, ppt_cyc, ppt_stop, ppt_ovf, ppt_mnt, ppt_exstop, ppt_mwait, ppt_pwre, ppt_pwrx,
	ppt_ptw
};

/* These two have the values that the packets hold. */
enum pt_ip_compression {
	pt_ipc_suppressed, pt_ipc_update_16, pt_ipc_update_32, pt_ipc_sext_48, pt_ipc_update_48,
	pt_ipc_full = 6
};
enum pt_mode_leaf { pt_mol_exec, pt_mol_tsx = 0x20 };

struct pt_packet_tnt { uint8_t bit_size; uint64_t payload; };
struct pt_packet_ip { enum pt_ip_compression ipc; uint64_t ip; };
struct pt_packet_pip { uint64_t cr3; uint32_t nr : 1; };
struct pt_packet_tma { uint16_t ctc, fc; };
struct pt_packet_ptw { uint64_t payload; uint8_t plc; uint32_t ip : 1; };
struct pt_packet_mode_exec { uint32_t csl : 1, csd : 1; };
struct pt_packet_mode_tsx { uint32_t intx : 1, abrt : 1; };

struct pt_packet_mode {
	enum pt_mode_leaf leaf;
	union {
		struct pt_packet_mode_exec exec;
		struct pt_packet_mode_tsx tsx;
	} bits;
};

struct pt_packet {
	enum pt_packet_type type;
	uint8_t size;
	union {
		struct pt_packet_tnt tnt;
		struct pt_packet_ip ip;
		struct pt_packet_mode mode;
		struct pt_packet_pip pip;
		struct pt_packet_tma tma;
		struct pt_packet_ptw ptw;
		struct { uint64_t tsc; } tsc;
		struct { uint8_t ratio; } cbr;
		struct { uint8_t ctc; } mtc;
		struct { uint64_t value; } cyc;
		struct { uint64_t base; } vmcs;
		struct { uint32_t ip : 1; } exstop;
	} payload;
};
/* clang-format on */

struct pt_config {
	size_t size;
	uint8_t *begin, *end;
};

/* pt_pkt_next() and pt_enc_next() return the packet's size, or a negative pt_error_code. */
struct pt_packet_decoder *pt_pkt_alloc_decoder(const struct pt_config *config);
void pt_pkt_free_decoder(struct pt_packet_decoder *decoder);
int pt_pkt_sync_set(struct pt_packet_decoder *decoder, uint64_t offset);
int pt_pkt_next(struct pt_packet_decoder *decoder, struct pt_packet *packet, size_t size);

/* It writes only the kinds of packet that packet_writer.h offers, into room for a PSB. */
struct pt_encoder *pt_alloc_encoder(const struct pt_config *config);
void pt_free_encoder(struct pt_encoder *encoder);
int pt_enc_sync_set(struct pt_encoder *encoder, uint64_t offset);
int pt_enc_next(struct pt_encoder *encoder, const struct pt_packet *packet);

/* Only --engine=libipt has errors to name, and that is refused. */
#define pt_errcode(status) pte_ok
#define pt_errstr(code) "this build has no libipt"
