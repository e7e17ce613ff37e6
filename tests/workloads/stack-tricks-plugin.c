// SPDX-License-Identifier: BSD-2-Clause
// build: -shared -fPIC
// build stack-tricks-first.so: -shared -fPIC
// build stack-tricks-second.so: -shared -fPIC -DSECOND
/* Two libraries of one size, so that the loader puts each where the other was. */

void plugin_entry(void);

#ifdef SECOND
static void second_plugin(void)
{
}

void plugin_entry(void)
{
	for (int i = 0; i < 3; i++)
		second_plugin();
}
#else
static void first_plugin(void)
{
}

void plugin_entry(void)
{
	first_plugin();
}
#endif
