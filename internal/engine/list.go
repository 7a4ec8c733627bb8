package engine

import "iter"

// An element is embedded in whatever goes on a list, so that joining and leaving one allocates nothing.
type element[T any] struct {
	previous, next *element[T] // nil while on no list
	value          T
}

// A list is a ring of elements. The zero value is empty.
type list[T any] struct {
	front *element[T]
}

func (l *list[T]) empty() bool { return l.front == nil }

func (l *list[T]) pushBack(e *element[T]) {
	if l.front == nil {
		e.previous, e.next, l.front = e, e, e
		return
	}
	e.previous, e.next = l.front.previous, l.front
	e.previous.next, e.next.previous = e, e
}

func (l *list[T]) pushFront(e *element[T]) {
	l.pushBack(e)
	l.front = e
}

func (l *list[T]) remove(e *element[T]) {
	switch {
	case e.next == e:
		l.front = nil
	case l.front == e:
		l.front = e.next
	}
	e.previous.next, e.next.previous = e.next, e.previous
	e.previous, e.next = nil, nil
}

// all yields the values from front to back. The list must not change meanwhile.
func (l *list[T]) all() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for e := l.front; e != nil && yield(&e.value); e = e.next {
			if e.next == l.front {
				return
			}
		}
	}
}
