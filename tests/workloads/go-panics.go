// SPDX-License-Identifier: BSD-2-Clause
// Calls of handle that hang, and others that a panic ends, after which their goroutines hang.
// The argument is the recording's folder, whose snapshots set the pace.
package main

import (
	"os"
	"sync"
	"syscall"
	"time"
)

var isDone bool
var panics sync.WaitGroup

func fail() {
	panics.Done()
	panic("expected")
}

func park() {
	select {}
}

func block() {
	for {
		syscall.Nanosleep(&syscall.Timespec{Sec: 1000}, nil)
	}
}

func spin() {
	for !isDone {
	}
}

//go:noinline
func handle(id int, work func()) {
	work()
}

// Its frame is large, and leaves the words of earlier calls as they were.
//
//go:noinline
func cover(id int, work func()) {
	if isDone {
		var room [256]int

		room[id] = id
		println(room[id+1])
	}
	work()
}

// It fills its frames.
//
//go:noinline
func fill(levels int, work func()) int {
	var room [256]int

	if room[levels] = levels; levels > 0 {
		return fill(levels-1, work) + room[levels-1]
	}
	work()
	return 0
}

//go:noinline
func dispatch(id int, handler func(int, func()), work func()) {
	defer func() { recover() }()
	cover(id, func() { handler(id, work) })
}

// The stack grows first, since a move would leave the words of ended calls behind.
func afterPanic(id int, then func()) {
	fill(4, func() {})
	dispatch(id, handle, fail)
	then()
}

// Another function hangs where the call of handle was, and has its return address.
func replace(id int) {
	dispatch(id, handle, fail)
	dispatch(id, cover, park)
}

func awaitFile(path string) {
	for syscall.Access(path, 0) != nil {
		time.Sleep(10 * time.Millisecond)
	}
}

func main() {
	panics.Add(4)
	go afterPanic(4, func() { cover(4, func() { cover(4, park) }) })
	go afterPanic(5, func() { cover(5, func() { cover(5, block) }) })
	go afterPanic(6, func() { fill(3, spin) })
	go replace(7)
	panics.Wait()
	go handle(1, park)
	awaitFile(os.Args[1] + "/snapshot-1")
	go handle(2, block)
	go handle(3, spin)
	awaitFile(os.Args[1] + "/snapshot-3")
}
