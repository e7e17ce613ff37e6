/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * What BPF prints to pause and resume PT, and what the loader's perf events listen for. The
 * number is the recorder's pid, so that one session does not pause another's buffers.
 */
#pragma once

#define AUX_PAUSE_TEXT "iptbpf %u pauses PT"
#define AUX_RESUME_TEXT "iptbpf %u resumes PT"
