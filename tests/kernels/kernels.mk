# make kernels    [KERNELS='5.10 newest']    tests/kernels/recording.bats, one guest for each kernel
# make guest-cli  [KERNELS=5.10] [CLI=step]  tests/cli/NAME.bats in a guest, by default the newest

# These guests go without the lab's model of PT.
IN_GUESTS = LAB_KERNEL=$* LABEL=$* LAB_BOOT=lab.no_pt $(TEST_ENVIRONMENT) tests/lab/lab session \
	tests/tools/run-tests '$(RESULTS)'

# The series between the two oldest and the newest load every feature, but run only the main tests.
IS_ABRIDGED = $(if $(ALL),,$(filter 6.12 6.18,$*))
KERNEL_TAGS = $(if $(IS_ABRIDGED),each-kernel,$(if $(filter 5.10,$*),,!only:oldest))

.PHONY: kernels kernel-choice guest-cli

kernels: kernel-choice $(addprefix kernel-,$(or $(KERNELS),5.10 6.1 6.12 6.18 newest))

kernel-choice: packages-guest
	@$(RUN_TESTS) tests/kernels/choice.bats

kernel-%: packages-guest $(PROGRAM) workloads
	@TAGS='$(KERNEL_TAGS)' $(IN_GUESTS) tests/kernels/recording.bats

guest-cli: $(addprefix guest-cli-,$(or $(KERNELS),newest))

guest-cli-%: packages-guest $(PROGRAM) workloads
	@BATS='tests/lab/lab bats' SUITE_TIMEOUT=0 $(IN_GUESTS) $(CLI:%=tests/cli/%.bats)
