package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"time"

	"github.com/godmutex/go-dmutex/internal/status"
	"github.com/godmutex/go-dmutex/transport"
)

const revokeHelp = `Usage: dmutex revoke --group G --token T [flags] ADDR NAME

End the hold of the lock NAME that has the token T, so that the next waiter can
enter. "dmutex status" shows both; quote a slot's name, as in 'api[slot 3]'.
ADDR is any member or witness. This command does not join the group.

The holder is told first, and "dmutex run" then kills its command. If the
holder's process does not answer, this waits until its lease is over.

Exit status:
  0    the hold is no longer valid
  1    NAME has no hold with that token, and nothing was revoked
  64   bad flags
  69   ADDR gave no answer, or could not revoke

Example:
  dmutex revoke --group jobs --secret-file /etc/dmutex/secret \
      --token 1798302756000012 10.0.0.1:7000 backup
`

const (
	exitNotHeld = 1

	// A revocation takes a few round trips, unless it has to wait for a lease.
	announceRevocationAfter = time.Second
)

func revoke(args []string) error {
	var o outsider
	revocation := status.Revocation{By: "dmutex revoke, run by " + operator()}
	f := newFlags("revoke", revokeHelp)
	f.value("token", "the `number` that status shows as the hold's token (required)", func(text string) (err error) {
		if revocation.Token, err = strconv.ParseInt(text, 10, 64); err != nil || revocation.Token <= 0 {
			return fmt.Errorf("%q is not a token: copy the positive number that `dmutex status` shows for the hold", text)
		}
		return nil
	})
	o.defineFlags(f)
	operands, err := f.parse(args)
	if err != nil {
		return err
	}
	if len(operands) != 2 {
		return f.usageError("give a member's address and the lock's name, as in `dmutex revoke [flags] 10.0.0.1:7000 'api[slot 3]'`")
	}
	revocation.Lock = operands[1]
	if err := cmp.Or(o.setAddr(operands[0]), checkLockName(revocation.Lock), f.require("group", "token")); err != nil {
		return err
	}

	return o.talk(func(ctx context.Context, t transport.Transport) error {
		announcement := time.AfterFunc(announceRevocationAfter, func() {
			say("waiting: if a member is silent, this takes until its lease is over")
		})
		err := status.NewOutsider(t, o.group).Revoke(ctx, o.addr, revocation, o.timeout)
		announcement.Stop()
		switch {
		case errors.Is(err, status.ErrNotHeld):
			return exit{exitNotHeld, err}
		case err == nil:
			_, err = fmt.Printf("The hold of %s with token %d is over.\n", status.Text(revocation.Lock), revocation.Token)
			return err
		}
		return o.explain(err)
	})
}

// operator returns user@host, as far as those are known.
func operator() string {
	name := "uid " + strconv.Itoa(os.Getuid())
	if u, err := user.Current(); err == nil {
		name = u.Username
	}
	host, _ := os.Hostname()
	return fmt.Sprintf("%.40s@%.80s", name, host)
}
