/* SPDX-License-Identifier: BSD-2-Clause */
/* An ELF file of the running kernel's code, with its symbols. */
#pragma once

#include "common/kallsyms.h"
#include "loader/pt/kernel/kcore.h"

struct kernel_image {
	int fd;
	ARRAY(struct segment) segments; /* one for each stretch of code */
};

/* Returns a negative errno, and logs nothing. The caller closes `fd` and frees `segments`. */
int kernel_image_build(const struct kcore *kcore, const struct kallsyms *symbols,
		       struct kernel_image *image);
