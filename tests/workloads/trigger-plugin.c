// SPDX-License-Identifier: BSD-2-Clause
// build trigger-plugin.so: -shared -fPIC -DPLUGIN
/* trigger-plugin LIBRARY: loads it, and calls its function until the file "done" appears. */
#include <dlfcn.h>

#include "tests/workloads/gate.h"

#ifdef PLUGIN
void transcode_frame(void)
{
	usleep(2000);
}
#else
int main(int argc, char **argv)
{
	void (*call)(void);

	gate_wait();
	call = argc > 1 ? (void (*)(void))dlsym(dlopen(argv[1], RTLD_NOW), "transcode_frame") :
			  NULL;
	while (call && access("done", F_OK))
		call();
	return !call;
}
#endif
