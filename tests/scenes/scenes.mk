# Recordings written from a script, so that the tests of the views know every time and name.

WRITE_SCENE := $(O)/tests/write-scene

$(WRITE_SCENE): $(O)/tests/scenes/write-scene.o $(LIBRARY)
	$(call step,LINK) $(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS)

-include $(O)/tests/scenes/write-scene.d

cli decoder-cli: $(WRITE_SCENE)
