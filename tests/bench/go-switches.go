// SPDX-License-Identifier: BSD-2-Clause
// Prints the nanoseconds of CPU time that one switch between two goroutines takes.
package main

import (
	"fmt"
	"runtime"
	"syscall"
	"time"
)

const rounds = 50000

func cpuTime() int64 {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return usage.Utime.Nano() + usage.Stime.Nano()
}

//go:noinline
func pingPong() {
	ping, pong := make(chan bool), make(chan bool)
	go func() {
		for range ping {
			pong <- true
		}
	}()
	for i := 0; i < rounds; i++ {
		ping <- true
		<-pong
	}
}

func main() {
	runtime.GOMAXPROCS(1)
	time.Sleep(500 * time.Millisecond) // until the probes are in place
	before := cpuTime()
	pingPong()
	fmt.Println((cpuTime() - before) / (2 * rounds))
}
