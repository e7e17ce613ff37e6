// SPDX-License-Identifier: BSD-2-Clause
// node perfetto-query.js ENGINE_FOLDER TRACE SQL...
//
// Drives Perfetto's WebAssembly trace processor. Field numbers are those of Perfetto's
// trace_processor.proto.
'use strict';
const fs = require('fs');
const path = require('path');
const vm = require('vm');

const APPEND_TRACE = 1, FINALIZE_TRACE = 2, QUERY = 3;
const CELL_INTEGER = 2, CELL_FLOAT = 3, CELL_STRING = 4, CELL_BLOB = 5;

function encodeVarint(value) {
	const bytes = [];
	for (; value > 127; value = Math.floor(value / 128))
		bytes.push(value % 128 | 128);
	return Buffer.from([...bytes, value]);
}

const numberField = (id, value) => Buffer.concat([encodeVarint(id * 8), encodeVarint(value)]);
const bytesField = (id, bytes) =>
	Buffer.concat([encodeVarint(id * 8 + 2), encodeVarint(bytes.length), bytes]);

function readVarint(bytes, cursor) {
	let value = 0n;
	for (let shift = 0n; ; shift += 7n) {
		const byte = bytes[cursor.at++];
		value |= BigInt(byte & 127) << shift;
		if (byte < 128)
			return value;
	}
}

// Maps each field's number to the list of its values.
function decodeMessage(bytes) {
	const cursor = { at: 0 }, message = {};
	while (cursor.at < bytes.length) {
		const tag = Number(readVarint(bytes, cursor)), values = message[tag >> 3] ??= [];
		if ((tag & 7) === 0) {
			values.push(readVarint(bytes, cursor));
			continue;
		}
		const size = { 1: 8, 5: 4 }[tag & 7] ?? Number(readVarint(bytes, cursor));
		values.push(bytes.subarray(cursor.at, cursor.at += size));
	}
	return message;
}

function decodePacked(bytes = []) {
	const cursor = { at: 0 }, values = [];
	while (cursor.at < bytes.length)
		values.push(BigInt.asIntN(64, readVarint(bytes, cursor)));
	return values;
}

// The bundle expects a web worker: give it a stand-in whose only download is the wasm file.
// Returns a function that makes one call and gives its replies.
async function startEngine(folder) {
	const wasm = fs.readFileSync(path.join(folder, 'trace_processor.wasm'));
	const bundle = fs.readdirSync(folder).find(name => /^engine_bundle.*\.js$/.test(name));
	Object.assign(globalThis, {
		self: globalThis,
		location: { href: 'file:///' },
		importScripts() {},
		WorkerGlobalScope: class {},
		XMLHttpRequest: class { open() {} send() { this.response = wasm; } },
	});
	console.log = console.warn = () => {};
	vm.runInThisContext(fs.readFileSync(path.join(folder, bundle), 'utf8'));
	await new Promise(resolve => setTimeout(resolve, 0));

	let received = [], sequence = 0;
	const port = { postMessage: data => received.push(Buffer.from(data)) };
	self.onmessage({ data: port });
	return (method, argument = Buffer.alloc(0)) => {
		const request = [numberField(1, sequence++), numberField(2, method), argument];
		received = [];
		port.onmessage({ data: bytesField(1, Buffer.concat(request)) });
		return decodeMessage(Buffer.concat(received))[1].map(decodeMessage);
	};
}

function failOn(error) {
	if (error) {
		console.error(`perfetto-query: ${error}`);
		process.exit(1);
	}
}

function loadTrace(call, trace) {
	const fd = fs.openSync(trace), chunk = Buffer.alloc(32 << 20);
	for (let size; (size = fs.readSync(fd, chunk));) {
		const [reply] = call(APPEND_TRACE, bytesField(101, chunk.subarray(0, size)));
		failOn(decodeMessage(reply[201][0])[2]);
	}
	const [reply] = call(FINALIZE_TRACE);
	failOn(reply[212] && decodeMessage(reply[212][0])[1]);
}

function decodeCells(batch) {
	const integers = decodePacked(batch[2]?.[0]), strings = String(batch[5]?.[0]).split('\0');
	let integer = 0, float = 0, string = 0;
	return decodePacked(batch[1]?.[0]).map(type => {
		switch (Number(type)) {
		case CELL_INTEGER: return integers[integer++];
		case CELL_FLOAT: return batch[3][0].readDoubleLE(8 * float++);
		case CELL_STRING: return strings[string++];
		case CELL_BLOB: return '<blob>';
		default: return 'NULL';
		}
	});
}

function printQuery(call, sql) {
	const results = call(QUERY, bytesField(103, bytesField(1, Buffer.from(sql))))
		.map(reply => decodeMessage(reply[203][0]));
	results.forEach(result => failOn(result[2]));
	const columns = results[0][1]?.length;
	const cells = results.flatMap(result => result[3] ?? []).map(decodeMessage).flatMap(decodeCells);
	for (let i = 0; i < cells.length; i += columns)
		process.stdout.write(cells.slice(i, i + columns).join('\t') + '\n');
}

const [folder, trace, ...queries] = process.argv.slice(2);
startEngine(folder).then(call => {
	loadTrace(call, trace);
	queries.forEach(sql => printQuery(call, sql));
});
