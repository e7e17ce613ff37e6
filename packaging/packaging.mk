# make install|uninstall [PREFIX=/usr/local] [DESTDIR=...]
# make deb    a Debian package, in $(O)
# make dist   a source archive, in $(O)
# make demo   as root: installs what is missing, builds, and records a program

PREFIX ?= /usr/local
DOCUMENTS := $(wildcard README.md LICENSE docs/*)
GENERATED := $(addprefix $(O)/share/,iptbpf.1 iptbpf.bash iptbpf.zsh)
DISTRIBUTED := $(wildcard Makefile arch.mk README.md LICENSE LICENSES vmlinux.h .ci .clang-format \
	.clang-tidy .gitignore bpf common decode docs include loader packaging tests)

INSTALLED_PROGRAM = "$(DESTDIR)$(PREFIX)/bin/iptbpf"
INSTALLED_MANUAL = "$(DESTDIR)$(PREFIX)/share/man/man1/iptbpf.1"
INSTALLED_BASH = "$(DESTDIR)$(PREFIX)/share/bash-completion/completions/iptbpf"
# Debian's zsh looks in site-functions only under /usr/local.
ZSH_FOLDER ?= $(if $(filter /usr,$(PREFIX)),vendor-completions,site-functions)
INSTALLED_ZSH = "$(DESTDIR)$(PREFIX)/share/zsh/$(ZSH_FOLDER)/_iptbpf"
INSTALLED_DOCUMENTS = "$(DESTDIR)$(PREFIX)/share/doc/iptbpf"

.PHONY: install uninstall deb dist demo

# The manual and the completions are made from --help, so that they cannot drift from it.
all: $(if $(IS_CROSS),,$(GENERATED))

$(O)/share/help.tsv: $(PROGRAM) packaging/help/collect
	$(call step,HELP) packaging/help/collect $(PROGRAM) >$@

$(O)/share/iptbpf.%: packaging/help/iptbpf.%.awk packaging/help/iptbpf.%.in $(O)/share/help.tsv
	$(call step,HELP) awk -F '\t' -v version=$(VERSION) -f $< $(O)/share/help.tsv $(word 2,$^) >$@

install: all
	$(if $(IS_CROSS),$(error the manual is made by running the program; install on $(ARCH) itself))
	install -D -m 755 $(PROGRAM) $(INSTALLED_PROGRAM)
	install -D -m 644 $(O)/share/iptbpf.1 $(INSTALLED_MANUAL)
	install -D -m 644 $(O)/share/iptbpf.bash $(INSTALLED_BASH)
	install -D -m 644 $(O)/share/iptbpf.zsh $(INSTALLED_ZSH)
	install -D -m 644 -t $(INSTALLED_DOCUMENTS) $(filter-out docs/%,$(DOCUMENTS))
	install -D -m 644 -t $(INSTALLED_DOCUMENTS)/docs $(filter docs/%,$(DOCUMENTS))

uninstall:
	rm -f $(INSTALLED_PROGRAM) $(INSTALLED_MANUAL) $(INSTALLED_BASH) $(INSTALLED_ZSH)
	rm -rf $(INSTALLED_DOCUMENTS)

deb: all
	@packaging/require deb
	@rm -rf $(O)/deb
	@$(MAKE) -s install PREFIX=/usr DESTDIR=$(O)/deb/debian/iptbpf
	$(call step,DEB,$(O)/iptbpf_$(VERSION)_$(ARCH).deb) packaging/make-deb $(VERSION) $(ARCH) $(O)/deb $(O)

dist:
	@mkdir -p $(O)
	$(call step,DIST,$(O)/iptbpf-$(VERSION).tar.gz) tar -czf $(O)/iptbpf-$(VERSION).tar.gz \
		--sort=name --owner=0 --group=0 --transform='s|^|iptbpf-$(VERSION)/|S' $(DISTRIBUTED)

demo:
	@packaging/require --install build
	@$(RETURN_FILES) $(MAKE) --no-print-directory -j$$(nproc) all && packaging/demo $(PROGRAM) $(O)/demo
