/* SPDX-License-Identifier: BSD-2-Clause */
/* The words for a slow call and its causes. The caller frees each text. */
#pragma once

#include "decode/views/slow/page.h"

/* As "blocked in save > fsync", with `stack` in place of the cause's own. */
char *explanation_activity(const struct page *page, const struct slow_call *call,
			   const struct cause *cause, const struct call_path *stack,
			   size_t columns);

/* Who ended the wait or had the CPU, as "woken by the disk"; NULL if nothing is known. */
char *explanation_party(const struct cause *cause);

/* The call's captured values, as `arg1 = "key", return = 0`; NULL if it has none. */
char *explanation_captured(const struct slow_call *call, bool with_items);

/* Prints the headline of a trigger: `lead`, the name, `verb`, the thread and the callers. */
void explanation_headline(const struct page *page, const char *lead, const char *name,
			  const char *verb, const struct party *thread,
			  const struct call_path *stack);

/* Prints the headline, after `lead`, and a line for each large cause. */
void explanation_print(const struct page *page, const char *lead, const struct slow_call *call);

/* Prints the report of a whole session. `max_rows` limits each list, unless it is 0. */
void session_text_print(const struct page *page, uint64_t max_rows);

/* The words before the name of a wait's party, such as "woken by". */
const char *explanation_party_verb(const struct cause *cause);
