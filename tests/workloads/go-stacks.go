// SPDX-License-Identifier: BSD-2-Clause
// Spends its time where Go leaves a goroutine's stack. Several goroutines take turns at each mode,
// so that no one stack serves all samples.
package main

import (
	"os"
	"runtime"
	"sync"
	"time"
)

var modes = map[string]func(){
	"vdso":   inVdso,
	"system": onSystemStack,
	"growth": inGrowth,
	"inline": withInlined,
}

var sink []byte
var sum int

//go:noinline
func inVdso() {
	time.Since(time.Now())
}

// A large allocation is made on the system stack.
//
//go:noinline
func onSystemStack() {
	sink = make([]byte, 40000)
}

//go:noinline
func grow(depth int) int {
	var frame [2048]byte
	frame[depth] = 1
	if depth == 0 {
		return 0
	}
	return grow(depth-1) + int(frame[sum&7])
}

//go:noinline
func inGrowth() {
	done := make(chan int)
	go func() { done <- grow(10) }()
	<-done
}

func inner(n int) int {
	return n * n % (sum | 7)
}

func middle(n int) int {
	return inner(n) + 1
}

//go:noinline
func withInlined() {
	for i := 0; i < 10000; i++ {
		sum += middle(i)
	}
}

//go:noinline
func repeat(mode func(), group *sync.WaitGroup) {
	for begin := time.Now(); time.Since(begin) < 5*time.Millisecond; {
		for i := 0; i < 20; i++ {
			mode()
		}
	}
	group.Done()
}

func main() {
	runtime.GOMAXPROCS(1)
	if gate, err := os.Open(os.Getenv("GATE")); err == nil {
		gate.Read(make([]byte, 1))
	}
	for _, name := range os.Args[1:] {
		for round := 0; round < 15; round++ {
			var group sync.WaitGroup
			for i := 0; i < 4; i++ {
				group.Add(1)
				go repeat(modes[name], &group)
			}
			group.Wait()
		}
	}
}
