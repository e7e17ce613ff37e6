/* SPDX-License-Identifier: BSD-2-Clause */
/* An empty folder to work in. */
#pragma once

/* Makes a new one the current folder. It is removed at the next call, or when the program ends. */
void scratch_folder_enter(void);
