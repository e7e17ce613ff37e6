// SPDX-License-Identifier: BSD-2-Clause
// Makes one slow call of handle for each argument, each for another reason, on a single processor.
package main

import (
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"
)

const delay = 40 * time.Millisecond

var lock sync.Mutex

//go:noinline
func spin(duration time.Duration) {
	for begin := time.Now(); time.Since(begin) < duration; {
	}
}

//go:noinline
func nap() {
	time.Sleep(delay)
}

// Does the work over and over in another goroutine, until the function that it returns is called.
func beside(work func()) func() {
	stop := make(chan bool)
	go func() {
		for {
			select {
			case <-stop:
				return
			default:
				work()
			}
		}
	}()
	return func() { stop <- true }
}

//go:noinline
func neighbour() {
	spin(delay)
}

//go:noinline
func holdLock() {
	nap()
	lock.Unlock()
}

//go:noinline
func yield() {
	for begin, i := time.Now(), 0; i < 4 || time.Since(begin) < delay; i++ {
		runtime.Gosched()
	}
}

var modes = map[string]func(){
	"sleep": func() {
		defer beside(neighbour)()
		nap()
	},
	"mutex": func() {
		lock.Lock()
		go holdLock()
		lock.Lock()
		lock.Unlock()
	},
	"spin": func() { spin(delay) },
	"yield": func() {
		defer beside(neighbour)()
		yield()
	},
	"collector": func() {
		defer beside(runtime.GC)()
		yield()
	},
	"pipe": func() {
		reader, writer, _ := os.Pipe()
		time.AfterFunc(delay, func() { writer.Write([]byte{0}) })
		reader.Read(make([]byte, 1))
	},
	"syscall": func() {
		for left := syscall.NsecToTimespec(int64(delay)); syscall.Nanosleep(&left, &left) != nil; {
		}
	},
	"stuck": func() {
		time.AfterFunc(10*delay, func() { os.Exit(0) })
		<-make(chan bool)
	},
}

//go:noinline
func handle(mode func()) {
	mode()
}

func main() {
	runtime.GOMAXPROCS(1)
	if gate, err := os.Open(os.Getenv("GATE")); err == nil {
		gate.Read(make([]byte, 1))
	}
	for _, name := range os.Args[1:] {
		done := make(chan bool)
		go func(mode func()) {
			handle(mode)
			done <- true
		}(modes[name])
		<-done
	}
}
