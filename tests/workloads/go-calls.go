// SPDX-License-Identifier: BSD-2-Clause
// Goroutines whose stacks grow, that sleep and that panic, for --calls.
package main

import (
	"fmt"
	"sync"
	"time"
)

//go:noinline
func t_deep(levels int) int {
	var room [64]int

	if levels == 0 {
		return 0
	}
	room[levels%64] = t_deep(levels - 1)
	return room[levels%64] + 1
}

//go:noinline
func t_sleep() {
	time.Sleep(5 * time.Millisecond)
}

//go:noinline
func t_panic() {
	panic("expected")
}

//go:noinline
func t_recover() {
	defer func() { recover() }()
	t_panic()
}

//go:noinline
func t_request() int {
	t_recover()
	t_sleep()
	return t_deep(99)
}

func main() {
	var group sync.WaitGroup
	var results [8]int

	for i := range results {
		group.Add(1)
		go func(own *int) {
			for n := 0; n < 5; n++ {
				*own += t_request()
			}
			group.Done()
		}(&results[i])
	}
	group.Wait()
	fmt.Println(results)
}
