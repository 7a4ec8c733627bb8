package main

import (
	"fmt"
	"os"
	"sync/atomic"
	"syscall"
	"unsafe"
)

// A board is memory that a system's processes share, with a word for each name: who had it last, and whether it still
// does. It knows nothing of the lock that it checks.
type board [manyNames]atomic.Uint32

const (
	boardBytes = int(unsafe.Sizeof(board{}))
	heldBit    = 1
)

// newBoardFile returns an empty board in a file that has no name, and so leaves nothing behind.
func newBoardFile() (*os.File, error) {
	file, err := os.CreateTemp("", "dmutex-board-")
	if err != nil {
		return nil, err
	}
	if err = os.Remove(file.Name()); err == nil {
		err = file.Truncate(int64(boardBytes))
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// mapBoard maps a board for the rest of the process's life.
func mapBoard(fd int) (*board, error) {
	memory, err := syscall.Mmap(fd, 0, boardBytes, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("map the board: %w", err)
	}
	return (*board)(unsafe.Pointer(&memory[0])), nil
}

// enter marks a name as held, and reports whether it was already, or else whether another process had it last.
func (b *board) enter(name, process int) (overlap, handOff bool) {
	before := b[name].Swap(mark(process) | heldBit)
	overlap = before&heldBit != 0
	return overlap, !overlap && before != 0 && before != mark(process)
}

func (b *board) leave(name, process int) { b[name].Store(mark(process)) }

func mark(process int) uint32 { return uint32(process+1) << 1 }
