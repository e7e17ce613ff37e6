# make ARCH=arm64 [SYSROOT=DIR]   cross-builds build/arm64/iptbpf
#
# The architectures, by Debian's names for them. docs/architecture.md says how to add one.
#             GNU's name  libbpf's  What it lacks
ARCH_amd64 := x86_64      x86
ARCH_arm64 := aarch64     arm64     pt libipt

ARCHES := $(patsubst ARCH_%,%,$(filter ARCH_%,$(.VARIABLES)))

# $(call debian_name,NAME) also takes the name that uname prints.
debian_name = $(strip $(foreach arch,$(ARCHES), \
	$(if $(filter $(1),$(arch) $(firstword $(ARCH_$(arch)))),$(arch))))

OWN_ARCH := $(call debian_name,$(shell uname -m))
ARCH ?= $(or $(OWN_ARCH),$(shell uname -m))
override ARCH := $(or $(call debian_name,$(ARCH)), \
	$(error iptbpf cannot be built for $(ARCH); ARCH may be $(ARCHES)))
TRIPLET := $(word 1,$(ARCH_$(ARCH)))-linux-gnu
LACKS := $(wordlist 3,9,$(ARCH_$(ARCH)))
IS_CROSS := $(filter-out $(OWN_ARCH),$(ARCH))
OTHER_ARCHES := $(filter-out $(ARCH),$(ARCHES))

# The code learns of the table from these, and so needs no list of its own.
TARGET_FLAGS := -DNATIVE_HEADER='"include/arch/$(ARCH).h"' \
	-D'EACH_ARCH(X)=$(foreach arch,$(sort $(ARCHES)),X($(arch)))'
# $(call bpf_arch_flags,ARCH)
bpf_arch_flags = -D__TARGET_ARCH_$(word 2,$(ARCH_$(1))) -DNATIVE_HEADER='"include/arch/$(1).h"' \
	-DNATIVE_BPF_HEADER='"bpf/arch/$(1).bpf.h"'

# Either the files that need a thing are built, or the folders that stand in for them. LEFT_OUT is
# the others.
NEEDS_pt := $(filter-out %/config_parser.c %/pmu.c,$(call sources,loader/pt loader/stepper))
NEEDS_libipt := decode/flow/engine/libipt_follower.c
WITHOUT_pt := $(call sources,loader/no_pt)
WITHOUT_libipt := $(call sources,common/pt/no_libipt decode/flow/engine/no_libipt)
LEFT_OUT := $(foreach thing,pt libipt, \
	$(if $(filter $(thing),$(LACKS)),$(NEEDS_$(thing)),$(WITHOUT_$(thing))))
# A folder ARCH in loader/, and a file NAME.ARCH.bpf.c, are for that architecture alone.
LEFT_OUT += $(call sources,$(addprefix loader/*/,$(OTHER_ARCHES)))
LEFT_OUT += $(filter-out %.$(ARCH).bpf.c,$(wildcard bpf/*.*.bpf.c))

ifneq ($(filter libipt,$(LACKS)),)
TARGET_FLAGS += -DWITHOUT_LIBIPT -Icommon/pt/no_libipt
else
LDLIBS += -lipt
endif

ifneq ($(IS_CROSS),)
O ?= build/$(ARCH)
ifeq ($(origin CC),default)
CC := $(or $(shell command -v $(TRIPLET)-gcc),$(filter clean,$(MAKECMDGOALS)), \
	$(error This machine lacks $(TRIPLET)-gcc. On Debian: sudo apt-get install gcc-$(subst _,-,$(TRIPLET))))
endif
ifneq ($(MAKECMDGOALS),clean)
ifeq ($(SYSROOT),)
SYSROOT := $(or $(shell packaging/require cross && packaging/sysroot $(ARCH) build), \
	$(error cannot build for $(ARCH)))
endif
endif
TARGET_FLAGS += --sysroot=$(SYSROOT)
override LDFLAGS += --sysroot=$(SYSROOT) -Wl,-rpath-link=$(SYSROOT)/usr/lib/$(TRIPLET)
endif
