/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Which probes each function of --calls has, in step with its known callers.
 *
 * A probe on a `ret` sees every return but is dear, and one in a caller is cheap but sees only the
 * returns to that place. So a function whose callers are all known has probes in them. Any other
 * begins with its `ret`s, while its entries show its callers, and changes over if it is called
 * often.
 */
#pragma once

#include "loader/calls/timed_functions.h"

/* Chooses how the exits of a new function are seen, and adds all its probes to `probes`. */
void timed_probes_begin(struct timed_function *function, struct probes *probes);

/* As timed_files_attach(), and draws the consequences of what the kernel refuses. */
int timed_probes_attach(struct timed_functions *functions, const struct timed_file *file,
			struct probes *probes);

/* Gives a process all the probes that the file has. Returns as timed_probes_attach(). */
int timed_probes_join(struct timed_functions *functions, struct timed_file *file, uint32_t pid);

/* Finds or adds the file's return site for which `probe` is planned. */
struct caller_site *timed_probes_need_site(struct timed_file *file, const struct probe *probe,
					   bool is_fit);

/* Takes a place to which the function returns. `site` is NULL if that can have no probe. */
void timed_probes_add_caller(struct timed_functions *functions, struct timed_function *function,
			     struct caller_site *site);

/*
 * The function that pays for a hit, or NULL if none does. A return site that several share keeps
 * the id of the first, and passes to another when that one is given up.
 */
struct timed_function *timed_probes_payer(const struct timed_functions *functions,
					  const struct call_message *message);

/* Moves the probes of a function from its `ret`s to its callers, if they are all fit for that. */
void timed_probes_cheapen(struct timed_functions *functions, struct timed_function *function);

/* Takes the probes of the functions with a `reason`, and moves those of any that `shuns_sites`. */
void timed_probes_remove_untimed(struct timed_functions *functions);

/* Gives a function a `reason`, which it owns from then on, unless it has one. */
void timed_function_give_up(struct timed_function *function, char *reason);
