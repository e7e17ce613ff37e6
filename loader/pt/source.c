// SPDX-License-Identifier: BSD-2-Clause
#include "loader/pt/source.h"

#include <cpuid.h>
#include <unistd.h>

#include "loader/pt/step/step.h"
#include "loader/pt/tracer.h"

#define CPUID_1_ECX_HYPERVISOR (1U << 31)
#define CPUID_7_EBX_PT (1U << 25)

int source_create(const struct source_options *options, const struct source_host *host,
		  struct source **source)
{
	if (options->kind == SOURCE_STEP)
		return step_source_create(options, host, source);
	return tracer_create(
		options, host,
		options->kind == SOURCE_THREAD ? thread_source_setup : cpu_source_setup, source);
}

const char *source_hardware_absence(void)
{
	unsigned int eax, ebx, ecx, edx;

	if (!access(PMU_FOLDER, F_OK))
		return NULL;
	__cpuid(0, eax, ebx, ecx, edx);
	if (ebx != signature_INTEL_ebx)
		return ebx == signature_AMD_ebx ? "this is an AMD CPU" : "this is not an Intel CPU";
	if (__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && (ebx & CPUID_7_EBX_PT))
		return access("/sys/bus", F_OK) ?
			       "/sys is not mounted" :
			       "the CPU has it, but the kernel has no intel_pt PMU";
	__cpuid(1, eax, ebx, ecx, edx);
	return ecx & CPUID_1_ECX_HYPERVISOR ? "this is a virtual machine that is not given it" :
					      "this Intel CPU lacks it";
}

int source_inspect_config(const struct source_options *options, uint64_t *cr3, bool *kernel)
{
	struct config_items items;
	int error = config_items_parse(options, &items);

	*cr3 = items.cr3;
	*kernel = items.kernel;
	return error;
}
