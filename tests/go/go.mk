# What tests/cli/go-*.bats need besides iptbpf.

$(O)/tests/go/print-lines: $(O)/tests/go/print-lines.o $(LIBRARY)
	$(call step,LINK) $(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS)

cli test-programs: $(O)/tests/go/print-lines

-include $(O)/tests/go/print-lines.d
