// Package term runs the centralized algorithm for as long as its coordinator lasts, however many views that is. So one
// member's joining, leaving or dying does not stop the others. It is the source of grants under Centralized at level 2.
//
// Each member has one link, to the coordinator. The algorithm is that of package central, unchanged. Around it, the
// coordinator keeps a ledger of who may hold what (ledger.go), and a term begins with the reports of package handover.
//
// A hand-over need not wait for one silent member, because whatever a member may hold is known to one other:
//
//  1. A member that enters a term has left the one before for good. It takes no more grants there, and if it was the
//     coordinator or the deputy it gives none and acknowledges nothing. Its cache is gone, and it reports the rest.
//  2. The coordinator grants nothing until every member of the view that it entered is covered: by its own complete
//     report, by a complete report in its place, or by a view that drops it. Later members hold nothing yet.
//  3. From then on the ledger has every name that another member may hold, as it records a grant before sending it.
//  4. The coordinator's own names are known to its deputy (deputy.go). A view names a deputy only when that member has
//     acknowledged them all, and from before then the coordinator uses no grant until it has been acknowledged too.
//  5. So the previous term's coordinator can stand in for any other member, if it had opened that term, and that term's
//     deputy can stand in for the coordinator (standin.go). By step 1, neither's knowledge can be overtaken. Nobody else
//     is asked, since a member that has skipped a term knows only what is out of date.
//  6. A name that is reported in a member's place is kept for that member, ahead of all waiters, until its own report is
//     complete or a view drops it. Meanwhile it counts in step 3, and so survives a further hand-over.
//  7. Tokens rise, because the clock moves to a view's epoch before anything is done in that view. A member that is
//     dropped, or is still in an old term, has only seen lower epochs while it had a lease.
//
// Package membership decides who is coordinator and deputy, and when a term ends.
package term
