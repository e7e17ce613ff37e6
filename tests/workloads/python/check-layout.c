// SPDX-License-Identifier: BSD-2-Clause
/*
 * Is compiled against one CPython's headers, and prints each of our offsets that differs from
 * theirs. Standard input is the section .PyRuntime of that interpreter.
 */
#define Py_BUILD_CORE
#include <Python.h>
#include <internal/pycore_dict.h>
#include <internal/pycore_frame.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_object.h>
#include <internal/pycore_runtime.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe.h>
#endif

#include "loader/runtimes/python/layouts.h"

#define SAME(ours, theirs) compare(#ours, (long)(ours), (long)(theirs))
#define AT(ours, type, field) SAME(ours, offsetof(type, field))

static void compare(const char *name, long ours, long theirs)
{
	if (ours != theirs)
		printf("%s is %ld, not %ld\n", name, ours, theirs);
}

static void check_threads(const struct python_layout *layout)
{
	AT(layout->runtime_interpreters, _PyRuntimeState, interpreters.head);
	AT(layout->interpreter_next, PyInterpreterState, next);
	AT(layout->interpreter_threads, PyInterpreterState, threads.head);
	AT(layout->thread_next, PyThreadState, next);
	AT(layout->thread_interpreter, PyThreadState, interp);
	AT(layout->thread_id, PyThreadState, thread_id);
	AT(PYTHON_GIL_HOLDER, struct _gil_runtime_state, last_holder);
	SAME(PYTHON_GIL_BYTES, sizeof(struct _gil_runtime_state));
#if PY_MINOR_VERSION == 11
	AT(layout->runtime_gil, _PyRuntimeState, ceval.gil);
#else
	SAME(layout->runtime_gil, 0);
	AT(layout->interpreter_gil, PyInterpreterState, ceval.gil);
#endif
#if PY_MINOR_VERSION <= 12
	AT(layout->thread_frame, PyThreadState, cframe);
	AT(layout->cframe_frame, _PyCFrame, current_frame);
	AT(layout->cframe_previous, _PyCFrame, previous);
#else
	AT(layout->thread_frame, PyThreadState, current_frame);
	SAME(layout->cframe_previous, 0);
#endif
}

static void check_frames(const struct python_layout *layout)
{
	AT(layout->frame_previous, _PyInterpreterFrame, previous);
	AT(layout->frame_owner, _PyInterpreterFrame, owner);
	AT(layout->frame_locals, _PyInterpreterFrame, localsplus);
	SAME(PYTHON_OWNER_ENTRY, FRAME_OWNED_BY_FRAME_OBJECT + 1);
#if PY_MINOR_VERSION == 11
	AT(layout->frame_is_entry, _PyInterpreterFrame, is_entry);
#else
	SAME(layout->frame_is_entry, 0);
#endif
#if PY_MINOR_VERSION <= 12
	AT(layout->frame_code, _PyInterpreterFrame, f_code);
	AT(layout->frame_instruction, _PyInterpreterFrame, prev_instr);
#else
	AT(layout->frame_code, _PyInterpreterFrame, f_executable);
	AT(layout->frame_instruction, _PyInterpreterFrame, instr_ptr);
#endif
#if PY_MINOR_VERSION >= 14
	SAME(Py_TAG_BITS & ~PYTHON_REFERENCE_TAGS, 0);
#endif
	AT(layout->code_name, PyCodeObject, co_qualname);
	AT(layout->code_file, PyCodeObject, co_filename);
	AT(layout->code_lines, PyCodeObject, co_linetable);
	AT(layout->code_first_line, PyCodeObject, co_firstlineno);
	AT(layout->code_first_traceable, PyCodeObject, _co_firsttraceable);
	AT(layout->code_instructions, PyCodeObject, co_code_adaptive);
}

#define STRING_STATE(...) \
	((const uint8_t *)&(PyASCIIObject){ .state = { __VA_ARGS__ } })[PYTHON_STRING_STATE]

static void check_objects(const struct python_layout *layout)
{
	AT(PYTHON_OBJECT_TYPE, PyObject, ob_type);
	AT(PYTHON_OBJECT_LENGTH, PyVarObject, ob_size);
	AT(PYTHON_OBJECT_LENGTH, PyASCIIObject, length);
	AT(PYTHON_BYTES_DATA, PyBytesObject, ob_sval);
	SAME(layout->ascii_data, sizeof(PyASCIIObject));
	SAME(layout->compact_data, sizeof(PyCompactUnicodeObject));
	SAME(PYTHON_STRING_WIDTH(STRING_STATE(.kind = 4)), 4);
	SAME(PYTHON_STRING_COMPACT, STRING_STATE(.compact = 1));
	SAME(PYTHON_STRING_ASCII, STRING_STATE(.ascii = 1));
	SAME(PYTHON_DIGIT_BITS, PyLong_SHIFT);
#if PY_MINOR_VERSION == 11
	AT(PYTHON_INTEGER_DIGITS, PyLongObject, ob_digit);
#else
	AT(PYTHON_INTEGER_DIGITS, PyLongObject, long_value.ob_digit);
#endif
}

static void check_attributes(const struct python_version *version)
{
	static PyTypeObject type = { .tp_flags = Py_TPFLAGS_MANAGED_DICT };
	static PyObject objects[4] = { [3].ob_type = &type };
	char *object = (char *)&objects[3];

	AT(version->type_shared_keys, PyHeapTypeObject, ht_cached_keys);
	AT(version->values_items, PyDictValues, values);
	AT(PYTHON_TYPE_BASIC_SIZE, PyTypeObject, tp_basicsize);
	AT(PYTHON_TYPE_FLAGS, PyTypeObject, tp_flags);
	AT(PYTHON_DICT_KEYS, PyDictObject, ma_keys);
	AT(PYTHON_DICT_VALUES, PyDictObject, ma_values);
	AT(PYTHON_KEYS_INDEX_BITS, PyDictKeysObject, dk_log2_index_bytes);
	AT(PYTHON_KEYS_KIND, PyDictKeysObject, dk_kind);
	AT(PYTHON_KEYS_COUNT, PyDictKeysObject, dk_nentries);
	AT(PYTHON_KEYS_INDICES, PyDictKeysObject, dk_indices);
#if PY_MINOR_VERSION == 11
	SAME(PYTHON_OBJECT_DICT, MANAGED_DICT_OFFSET);
	SAME(PYTHON_OBJECT_VALUES, (char *)_PyObject_ValuesPointer((PyObject *)object) - object);
#elif PY_MINOR_VERSION == 12
	SAME(PYTHON_OBJECT_DICT,
	     (char *)_PyObject_DictOrValuesPointer((PyObject *)object) - object);
#else
	SAME(PYTHON_OBJECT_DICT, MANAGED_DICT_OFFSET);
	SAME(PYTHON_FLAG_INLINE_VALUES, Py_TPFLAGS_INLINE_VALUES);
#endif
}

int main(void)
{
	struct python_version version = *python_version_of(PY_MINOR_VERSION);
	uint8_t runtime[4096];

	if (!python_version_adjust(&version, runtime, fread(runtime, 1, sizeof(runtime), stdin)))
		puts("its _Py_DebugOffsets were refused");
	check_threads(&version.layout);
	check_frames(&version.layout);
	check_objects(&version.layout);
	check_attributes(&version);
	return 0;
}
