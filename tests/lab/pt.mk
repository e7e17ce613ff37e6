# pt-config.bats runs this unit test where there is a /proc/kcore.
$(KERNELS:%=lab-%) lab-6.1 lab-6.12 test-hardware: $(O)/tests/unit/pt_kernel_test
