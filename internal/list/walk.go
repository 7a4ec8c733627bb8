package list

import "slices"

// A Walkable is a list that can be walked a few elements at a time, while it changes in between. That is how a pass
// over a million names is spread over many short events. The zero value is empty.
type Walkable[T any] struct {
	list  List[T]
	walks []*Walk[T] // those that have elements left
}

// Empty reports whether the list has no element.
func (l *Walkable[T]) Empty() bool { return l.list.Empty() }

// Front returns the first element, or nil.
func (l *Walkable[T]) Front() *Element[T] { return l.list.Front() }

// PushBack makes e, which must be on no list, the last element.
func (l *Walkable[T]) PushBack(e *Element[T]) { l.list.PushBack(e) }

// Remove takes e, which must be on this list, off it.
func (l *Walkable[T]) Remove(e *Element[T]) {
	for _, w := range slices.Backward(l.walks) { // backwards, because a walk that ends leaves the slice
		switch e {
		case w.next:
			w.Next()
		case w.last:
			w.last = e.neighbour(!w.backward)
		}
	}
	l.list.Remove(e)
}

// Walk starts a walk from front to back.
func (l *Walkable[T]) Walk() *Walk[T] { return l.walk(false) }

// WalkBackward starts a walk from back to front.
func (l *Walkable[T]) WalkBackward() *Walk[T] { return l.walk(true) }

func (l *Walkable[T]) walk(backward bool) *Walk[T] {
	if l.Empty() {
		return nil
	}
	w := &Walk[T]{list: l, next: l.list.front, last: l.list.front.previous, backward: backward}
	if backward {
		w.next, w.last = w.last, w.next
	}
	l.walks = append(l.walks, w)
	return w
}

// A Walk visits the elements that were on the list when it started and still are. A nil Walk has ended.
type Walk[T any] struct {
	list       *Walkable[T]
	next, last *Element[T] // nil once the walk has ended
	backward   bool
}

// Done reports whether the walk has ended.
func (w *Walk[T]) Done() bool { return w == nil || w.next == nil }

// Next returns the next value, or the zero value if the walk has ended.
func (w *Walk[T]) Next() (value T) {
	if w.Done() {
		return value
	}
	if value = w.next.Value; w.next == w.last {
		w.Close()
	} else {
		w.next = w.next.neighbour(w.backward)
	}
	return value
}

// Close ends the walk. One that is abandoned must be closed, as every removal from the list looks at it.
func (w *Walk[T]) Close() {
	if !w.Done() {
		w.next, w.last = nil, nil
		w.list.walks = slices.DeleteFunc(w.list.walks, func(other *Walk[T]) bool { return other == w })
	}
}

func (e *Element[T]) neighbour(backward bool) *Element[T] {
	if backward {
		return e.previous
	}
	return e.next
}
