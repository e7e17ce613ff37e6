// SPDX-License-Identifier: BSD-2-Clause
/* A name begins with its package's path, and the standard library has these first elements. */
#include "common/go/names.h"

#include <string.h>

#include "common/memory.h"

bool go_name_is_standard(const char *name)
{
	static const char *const roots[] = {
		"archive",  "bufio",	"bytes",   "compress", "container", "context", "crypto",
		"database", "encoding", "errors",  "fmt",      "hash",	    "html",    "image",
		"internal", "io",	"iter",	   "log",      "maps",	    "math",    "mime",
		"net",	    "os",	"path",	   "reflect",  "regexp",    "runtime", "slices",
		"sort",	    "strconv",	"strings", "sync",     "syscall",   "text",    "time",
		"unicode",  "unique",	"vendor",
	};
	size_t length = strcspn(name, "./");

	/* An allocation that must help the collector is slow for a reason that should be named. */
	if (!strcmp(name, "runtime.gcAssistAlloc"))
		return false;
	/* A module's path begins with a host, as "sync.example.com/a.F" does. */
	if (!name[length] || (name[length] == '.' && name[strcspn(name, "/[")] == '/'))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(roots); i++)
		if (strlen(roots[i]) == length && !strncmp(name, roots[i], length))
			return true;
	return false;
}
