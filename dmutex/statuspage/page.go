package statuspage

import (
	"crypto/sha256"
	_ "embed" // the page's parts
	"encoding/base64"
	"errors"
	"fmt"
	"html/template"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/internal/names"
	"github.com/godmutex/go-dmutex/internal/status"
)

// The page stays small however large the group is. The filter and the JSON reach the rest.
const (
	maxLocks  = 200
	maxClaims = 6 // in one list
)

// longWait is marked, to draw the eye.
const longWait = 10 * time.Second

var (
	//go:embed page.html
	markup string
	//go:embed page.css
	style string
	// The server renders everything. The script fetches the page again, and swaps the parts marked data-live.
	//go:embed page.js
	script string

	// Parsing waits for the first request, or it would slow the start of every program that links this package.
	pageTemplate = sync.OnceValue(func() *template.Template {
		return template.Must(template.New("page").Funcs(template.FuncMap{
			"style":  func() template.CSS { return template.CSS(style) },
			"script": func() template.JS { return template.JS(script) },
			"text":   status.Text,
			"age":    status.Age,
			"number": number,
		}).Parse(markup))
	})

	policy = fmt.Sprintf("default-src 'none'; style-src %s; script-src %s; connect-src 'self'; img-src data:; "+
		"form-action 'self'; base-uri 'none'", digest(style), digest(script))
)

// digest is how a content security policy names inline code. A browser hashes it with Unix line ends.
func digest(code string) string {
	sum := sha256.Sum256([]byte(strings.ReplaceAll(code, "\r\n", "\n")))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// number writes 100000 as 100,000.
func number(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", number(n/1000), n%1000)
}

// A page is what the template shows.
type page struct {
	Addr, Time, Filter, Problem string

	InUse, Waiters int
	LongestWait    time.Duration
	Answering      int // voters

	Members []*memberRow
	Voters  []dmutex.VoterStatus
	Change  *dmutex.VoterChange
	Matches int
	Locks   []lockRow // the first of the matches
}

type memberRow struct {
	dmutex.MemberStatus
	Coordinator, Silent bool
	Holds, Waits        int
}

type memberRows map[string]*memberRow

// at also serves for a voter that has joined, and locked, since the list of members was read.
func (m memberRows) at(addr string) *memberRow {
	if m[addr] == nil {
		m[addr] = new(memberRow)
	}
	return m[addr]
}

type lockRow struct {
	Name                   string
	Holders, Waiters, Lost claimList
	OfSemaphore, AnySlot   bool
}

type claimList struct {
	Shown []claimRow
	More  int
}

type claimRow struct {
	dmutex.Claim
	Name                string // of its member
	Partial, Long, Lost bool
}

func newPage(addr string, r *reading, filter string) *page {
	p := &page{
		Addr: addr, Time: time.Now().UTC().Format("15:04:05 MST"), Filter: filter,
		InUse: len(r.status.Locks), Voters: r.status.Voters, Change: r.status.VoterChange,
	}
	silence := new(status.SilenceError)
	if r.err != nil {
		p.Problem = strings.TrimPrefix(r.err.Error(), "dmutex: ")
		errors.As(r.err, &silence)
	}
	for _, voter := range p.Voters {
		if voter.Answers {
			p.Answering++
		}
	}

	members := memberRows{}
	for _, m := range r.status.Members {
		members[m.Addr] = &memberRow{
			MemberStatus: m, Coordinator: m.Addr == r.status.Coordinator, Silent: slices.Contains(silence.Addrs, m.Addr),
		}
		p.Members = append(p.Members, members[m.Addr])
	}
	for _, lock := range r.status.Locks {
		for _, holder := range lock.Holders {
			members.at(holder.Addr).Holds++
		}
		for _, waiter := range lock.Waiters {
			members.at(waiter.Addr).Waits++
			p.Waiters++
			p.LongestWait = max(p.LongestWait, waiter.Age)
		}
	}

	matches := matching(r.status.Locks, filter)
	p.Matches = len(matches)
	for _, lock := range matches[:min(len(matches), maxLocks)] {
		p.Locks = append(p.Locks, newLockRow(lock, members))
	}
	return p
}

func newLockRow(lock dmutex.LockStatus, members memberRows) lockRow {
	_, slot, ofSemaphore := names.ParseSlot(lock.Name)
	return lockRow{
		Name: lock.Name, OfSemaphore: ofSemaphore, AnySlot: slot < 0,
		Holders: list(lock.Holders, members, func(c *claimRow) { c.Partial = c.Token == 0 }),
		Waiters: list(lock.Waiters, members, func(c *claimRow) { c.Long = c.Age >= longWait }),
		Lost:    list(lock.Lost, members, func(c *claimRow) { c.Lost = true }),
	}
}

func list(claims []dmutex.Claim, members memberRows, mark func(*claimRow)) claimList {
	l := claimList{More: max(len(claims)-maxClaims, 0)}
	for _, c := range claims[:len(claims)-l.More] {
		row := claimRow{Claim: c, Name: members.at(c.Addr).Name}
		mark(&row)
		l.Shown = append(l.Shown, row)
	}
	return l
}

// LongWait reports whether any wait is marked.
func (p *page) LongWait() bool { return p.LongestWait >= longWait }
