/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What BPF prints to pause and resume PT, and what the loader's perf events listen for. */
#pragma once

#define AUX_PAUSE_TEXT "iptbpf pauses PT"
#define AUX_RESUME_TEXT "iptbpf resumes PT"
