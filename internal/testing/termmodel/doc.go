// Package termmodel checks the design of terms, the deputy and stand-ins, by visiting every state of a small model.
// It shares no code with packages term and membership; the simulator tests those.
//
// The model has one exclusive name, and allows more than the real protocol does wherever that saves state:
//
//   - Any view may be written at any time, except one that names a deputy. So every timeout can be wrong.
//   - A member reads any later view that has it, and so skips views.
//   - Links keep their order and delay for any time. A loss is a delay without end.
//   - Nobody asks. The coordinator grants the free name to any member that has reported.
//   - A member with a grant holds the name, or has it cached and may lock it at any moment; the model treats both as
//     holding. Dropping a cached grant at the start of a term is a release that never arrives.
//   - An evicted member does nothing more, because its lease has run out.
//
// Two things are checked in every state: at most one member has a grant that it may use, and that member's clock is
// past every earlier token. Progress is not checked.
package termmodel
