# make [ARCH=arm64] [O=DIR] [V=1] [CC=clang] [WERROR=1] [SANITIZE=address,undefined]
#
# Builds $(O)/iptbpf. `packaging/require build` names the Debian packages that this needs and lacks.
# The targets that test are in tests/tests.mk, and those that install in packaging/packaging.mk.

VERSION := 1.1.0
sources = $(sort $(foreach folder,$(wildcard $(1)),$(shell find $(folder) -name '*.c')))
include arch.mk

O ?= build
CLANG ?= clang
# Debian puts bpftool in /usr/sbin, which is not on a user's PATH.
BPFTOOL ?= $(or $(shell PATH="$$PATH:/usr/sbin:/sbin" command -v bpftool),bpftool)
CFLAGS ?= -O2 -g

# A switch that misses a kind of record is an error in any build.
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wundef -Wvla -Wwrite-strings -Wpointer-arith \
	-Wstrict-prototypes -Wmissing-prototypes -Wno-unused-parameter -Werror=switch \
	$(if $(WERROR),-Werror)
SANITIZERS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)
ALL_CPPFLAGS := -D_GNU_SOURCE -DIPTBPF_VERSION='"$(VERSION)"' -I. -isystem $(O)/generated \
	$(TARGET_FLAGS) $(CPPFLAGS)
# Every architecture must decode a recording alike, and sqrt() must need no libm.
ARITHMETIC := -fsigned-char -ffp-contract=off -fno-math-errno
ALL_CFLAGS := -std=gnu11 -pthread $(ARITHMETIC) $(WARNINGS) $(SANITIZERS) $(CFLAGS)
BPF_CFLAGS := -target bpf -mcpu=v3 -O2 -g -I. -fdebug-prefix-map='$(CURDIR)'=. \
	-Wall -Wextra -Wno-unused-parameter $(if $(WERROR),-Werror)
LDLIBS += -levent_extra -levent_core -lbpf -ldw -lelf -lZydis -ljansson -liberty -lz -lzstd -llzma \
	-Wl,--as-needed -lm

# All but main() goes into a library, which the unit tests link too.
LIBRARY_OBJECTS := $(patsubst %.c,$(O)/%.o,$(filter-out loader/main.c $(LEFT_OUT), \
	$(call sources,common decode loader)))
BPF_OBJECTS := $(patsubst %.c,$(O)/%.o,$(filter-out $(LEFT_OUT),$(call sources,bpf)))
SKELETON := $(O)/generated/iptbpf.skel.h
LIBRARY := $(O)/libiptbpf.a
PROGRAM := $(O)/iptbpf

# $(call step,LABEL[,SUBJECT]) prints one short line in place of the command that follows it.
ifeq ($(V),1)
step = @mkdir -p $(@D); set -x;
else
step = @printf '  %-8s %s\n' $(1) $(or $(2),$@); mkdir -p $(@D);
endif

# Begins a recipe that runs under sudo: the build folder goes back to the user, whatever happens.
RETURN_FILES = trap '[ -z "$$SUDO_UID" ] || chown -hR "$$SUDO_UID:$$SUDO_GID" $(O)' EXIT;

.DELETE_ON_ERROR:
.PHONY: all clean

all: $(PROGRAM)

# `doctor --self-test` finds its workload by name, also once the program is stripped.
$(PROGRAM): $(O)/loader/main.o $(LIBRARY)
	$(call step,LINK) $(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS) \
		-Wl,--export-dynamic-symbol='self_test_*'

$(LIBRARY): $(LIBRARY_OBJECTS)
	$(call step,AR) rm -f $@ && $(AR) qcs $@ $^

$(O)/%.o: %.c
	$(call step,CC) $(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

# The BPF programs are linked into one object, which the skeleton header embeds in the program.
$(O)/bpf/%.bpf.o: bpf/%.bpf.c
	$(call step,BPF) $(CLANG) $(BPF_CFLAGS) $(call bpf_arch_flags,$(ARCH)) -MMD -MP -c -o $@ $<

$(O)/iptbpf.bpf.o: $(BPF_OBJECTS)
	$(call step,BPFLINK) $(BPFTOOL) gen object $@ $^

$(SKELETON): $(O)/iptbpf.bpf.o
	$(call step,SKELETON) $(BPFTOOL) gen skeleton $< name iptbpf_bpf >$@

# The skeleton counts as a system header, which keeps it out of warnings but also out of -MMD.
# Only loader/bpf/ includes it.
$(filter $(O)/loader/bpf/%,$(LIBRARY_OBJECTS)): $(SKELETON)

clean:
	rm -rf $(O)

include tests/tests.mk packaging/packaging.mk
-include $(LIBRARY_OBJECTS:.o=.d) $(BPF_OBJECTS:.o=.d) $(O)/loader/main.d
