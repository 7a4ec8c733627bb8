// Package list has linked lists whose elements are embedded in the listed values, so that joining and leaving a list
// allocates nothing, and takes the same time however long the list is.
package list

import "iter"

// An Element is a value's place on one list.
type Element[T any] struct {
	previous, next *Element[T] // nil while on no list
	Value          T
}

// Listed reports whether the element is on a list.
func (e *Element[T]) Listed() bool { return e.next != nil }

// A List is a ring of elements. The zero value is empty.
type List[T any] struct {
	front *Element[T]
}

// Empty reports whether the list has no element.
func (l *List[T]) Empty() bool { return l.front == nil }

// Front returns the first element, or nil.
func (l *List[T]) Front() *Element[T] { return l.front }

// IsOnly reports whether e is the list's only element.
func (l *List[T]) IsOnly(e *Element[T]) bool { return l.front == e && e.next == e }

// PushBack makes e, which must be on no list, the last element.
func (l *List[T]) PushBack(e *Element[T]) {
	if l.front == nil {
		e.previous, e.next, l.front = e, e, e
		return
	}
	e.previous, e.next = l.front.previous, l.front
	e.previous.next, e.next.previous = e, e
}

// PushFront makes e, which must be on no list, the first element.
func (l *List[T]) PushFront(e *Element[T]) {
	l.PushBack(e)
	l.front = e
}

// Remove takes e, which must be on this list, off it.
func (l *List[T]) Remove(e *Element[T]) {
	switch {
	case e.next == e:
		l.front = nil
	case l.front == e:
		l.front = e.next
	}
	e.previous.next, e.next.previous = e.next, e.previous
	e.previous, e.next = nil, nil
}

// All yields the values from front to back. The list must not change meanwhile.
func (l *List[T]) All() iter.Seq[T] {
	return func(yield func(T) bool) {
		for e := l.front; e != nil && yield(e.Value); e = e.next {
			if e.next == l.front {
				return
			}
		}
	}
}
