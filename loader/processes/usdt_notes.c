// SPDX-License-Identifier: BSD-2-Clause
/* A note holds three addresses, and then the provider, the name and the arguments as strings. */
#include "loader/processes/usdt_notes.h"

#include <fnmatch.h>

#include "common/text.h"
#include "loader/processes/usdt_syntax.h"

#define NOTE_OWNER "stapsdt"
#define NOTE_TYPE 3

struct note_addresses {
	uint64_t site, base, semaphore;
};

/* The section's data, or NULL. Fills `header` if there is such a section. */
static Elf_Data *find_section(const struct binary *binary, const char *name, GElf_Shdr *header)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(binary_elf(binary), section));)
		if (!strcmp(binary_section_name(binary, section, header), name))
			return elf_getdata(section, NULL);
	return NULL;
}

static bool is_code(const struct binary *binary, uint64_t address)
{
	size_t count;
	const struct segment *segments = binary_segments(binary, &count);

	for (size_t i = 0; i < count; i++)
		if (segments[i].executable && address - segments[i].address < segments[i].size)
			return address;
	return false;
}

/* `base` is where .stapsdt.base is, or 0. If the note has it elsewhere, prelink has moved all. */
static void add_site(struct usdt_sites *sites, const struct binary *binary, const char *pattern,
		     const char *note, size_t size, uint64_t base)
{
	const char *texts[3], *at = note + sizeof(struct note_addresses), *end = note + size;
	struct note_addresses addresses;
	uint64_t shift;
	char *name;

	if (size <= sizeof(addresses))
		return;
	memcpy(&addresses, note, sizeof(addresses));
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		texts[i] = at;
		at = memchr(at, '\0', (size_t)(end - at));
		if (!at++)
			return;
	}
	shift = base && addresses.base ? base - addresses.base : 0;
	name = memory_printf("usdt:%s:%s", texts[0], texts[1]);
	if (!fnmatch(pattern, name + strlen("usdt:"), 0) && is_code(binary, addresses.site + shift))
		array_push(
			sites,
			(struct usdt_site){
				.name = text_printable_copy(name),
				.arguments = texts[2],
				.address = addresses.site + shift,
				.semaphore = addresses.semaphore ? addresses.semaphore + shift : 0,
			});
	free(name);
}

static int compare_sites(const void *left, const void *right)
{
	const struct usdt_site *a = left, *b = right;

	return strcmp(a->name, b->name) ?: COMPARE(a->address, b->address);
}

struct usdt_sites usdt_search(const struct binary *binary, const char *pattern)
{
	GElf_Shdr header;
	uint64_t base = find_section(binary, ".stapsdt.base", &header) ? header.sh_addr : 0;
	Elf_Data *data = find_section(binary, ".note.stapsdt", &header);
	struct usdt_sites sites = { 0 };
	size_t next = 0, owner, body;
	GElf_Nhdr note;

	if (!data || !data->d_buf || gelf_getclass(binary_elf(binary)) != ELFCLASS64)
		return sites;
	while ((next = gelf_getnote(data, next, &note, &owner, &body)))
		if (note.n_type == NOTE_TYPE && note.n_namesz == sizeof(NOTE_OWNER) &&
		    !memcmp((char *)data->d_buf + owner, NOTE_OWNER, sizeof(NOTE_OWNER)))
			add_site(&sites, binary, pattern, (char *)data->d_buf + body, note.n_descsz,
				 base);
	array_sort(&sites, compare_sites);
	return sites;
}

uint64_t usdt_semaphore_at(const struct binary *binary, uint64_t address)
{
	struct usdt_sites sites = usdt_search(binary, "*");
	uint64_t semaphore = 0;

	array_for_each(site, &sites)
		if (site->address == address)
			semaphore = site->semaphore;
	usdt_sites_free(&sites);
	return semaphore;
}

bool usdt_site_is_nop(const struct binary *binary, const struct usdt_site *site)
{
	size_t available;
	const uint8_t *bytes = binary_bytes_at(binary, site->address, &available);

	return available >= strlen(usdt_nop) && !memcmp(bytes, usdt_nop, strlen(usdt_nop));
}

void usdt_sites_free(struct usdt_sites *sites)
{
	array_for_each(site, sites)
		free(site->name);
	array_free(sites);
}

/* Spaces separate the arguments, except within brackets. */
static size_t argument_length(const char *text)
{
	size_t length = 0;

	for (bool is_inside = false; text[length] && (is_inside || text[length] != ' '); length++)
		is_inside =
			strchr("([", text[length]) || (is_inside && !strchr(")]", text[length]));
	return length;
}

static const char *next_argument(const char *text)
{
	text += argument_length(text);
	return text + strspn(text, " ");
}

char *usdt_argument_text(const struct usdt_site *site, size_t index)
{
	const char *text = site->arguments + strspn(site->arguments, " ");

	while (index--)
		text = next_argument(text);
	return *text ? memory_printf("%.*s", (int)argument_length(text), text) : NULL;
}

size_t usdt_argument_count(const struct usdt_site *site)
{
	size_t count = 0;

	for (const char *text = site->arguments + strspn(site->arguments, " "); *text;
	     text = next_argument(text))
		count++;
	return count;
}
