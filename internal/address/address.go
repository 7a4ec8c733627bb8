// Package address compares the addresses of members. Letter case and surrounding spaces mean nothing in an address,
// but users should see it as they wrote it, so an Address keeps both the spelling and the form that is compared.
package address

import (
	"slices"
	"strings"
)

// A Key is the same for all spellings of one address. Use it as the key of a map, and never show it.
type Key string

// An Address says where a process is reached. The zero value is the empty address.
type Address struct {
	_        [0]func() // makes == a compile error, because it would tell two spellings apart
	spelling string
	key      Key
}

// New returns the address that is spelled so, without surrounding spaces. It allocates only if there are capitals.
func New(spelling string) Address {
	spelling = strings.TrimSpace(spelling)
	return Address{spelling: spelling, key: Key(strings.ToLower(spelling))}
}

// String returns the spelling, which is what is shown, stored and dialled.
func (a Address) String() string { return a.spelling }

// Key returns the form that is compared.
func (a Address) Key() Key { return a.key }

// Equal reports whether a and b are the same address, however they are spelled.
func (a Address) Equal(b Address) bool { return a.key == b.key }

// Compare orders addresses in the same way at every member, however each spells them.
func Compare(a, b Address) int { return strings.Compare(string(a.key), string(b.key)) }

// A List is addresses in some order, such as a group's voters.
type List []Address

// NewList returns the addresses that are spelled so, in the same order.
func NewList(spellings []string) List {
	list := make(List, len(spellings))
	for i, spelling := range spellings {
		list[i] = New(spelling)
	}
	return list
}

// Index returns the position of a in the list, or -1.
func (l List) Index(a Address) int { return slices.IndexFunc(l, a.Equal) }

// Contains reports whether a is in the list.
func (l List) Contains(a Address) bool { return l.Index(a) >= 0 }

// Strings returns the spellings.
func (l List) Strings() []string {
	spellings := make([]string, len(l))
	for i, a := range l {
		spellings[i] = a.spelling
	}
	return spellings
}
