/* SPDX-License-Identifier: BSD-2-Clause */
/* The source for machines without PT: it steps the target with ptrace, and encodes what ran. */
#pragma once

#include "loader/source/source.h"

source_constructor step_source_create;

/* Why this machine cannot step, as a clause; NULL if it can. */
const char *step_absence(void);
