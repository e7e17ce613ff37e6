// SPDX-License-Identifier: BSD-2-Clause
// Calls each function ten times. They begin with instructions that the kernel treats differently.

#define FUNCTION(name, code)                                                           \
	void name(void);                                                               \
	__asm__(".text; .arch armv8.5-a; .type " #name ", %function; " #name ": " code \
		"; .size " #name ", . - " #name)

FUNCTION(t_fit_nop, "nop; ret");
FUNCTION(t_fit_bti, "bti c; ret");
FUNCTION(t_fit_signed, "paciasp; autiasp; ret");
FUNCTION(t_fit_retaa, "paciasp; retaa");
FUNCTION(t_fit_mrs, "mrs x0, tpidr_el0; ret");
FUNCTION(t_fit_adrp, "adrp x0, .; ret");
FUNCTION(t_unfit_yield, "yield; ret");
FUNCTION(t_unfit_msr, "msr fpsr, xzr; ret");
FUNCTION(t_unfit_literal, "ldr w0, .; ret");

int main(void)
{
	for (int i = 0; i < 10; i++) {
		t_fit_nop();
		t_fit_bti();
		t_fit_signed();
		t_fit_retaa();
		t_fit_mrs();
		t_fit_adrp();
		t_unfit_yield();
		t_unfit_msr();
		t_unfit_literal();
	}
	return 0;
}
