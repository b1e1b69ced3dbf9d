package wire

import (
	"github.com/oriel-rma/oriel/backend/internal/shm"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/wait"
)

// call sends f to the port's peer, and waits for the data frame that fills reply.
func (p *Port) call(f callFrame, why wait.Reason, reply []byte) error {
	c := p.lock()
	m := p.e.newMessage(c.peer, why)
	m.awaitData(m.reserve(len(reply)), len(reply)) // reply may be on a stack, which can move meanwhile
	token := m.token
	f.region, f.caller = p.region, m.handle
	emit(c, f)
	c.pushUrgently()
	p.e.unlock()
	if err := m.Await(token); err != nil {
		return err
	}
	copy(reply, m.buffer)
	_, err := m.Finish(token)
	return err
}

func (c *conn) replyToCall(caller handle, reply ...byte) {
	emit(c, dataFrame{header{kind: dataKind}, caller}, reply...)
}

// calledRegion is the region that a query or an unlock names. It can be gone only in a failed job, where a rank frees
// a region without waiting. There is then no region and no error, and news of the failure ends the peer's wait.
func (c *conn) calledRegion(id uint32) (*RegisteredRegion, error) {
	if r := c.e.regions.find(id); r != nil || c.tellFailure() {
		return r, nil
	}
	return nil, violation("a call on the unknown region %d", id)
}

// Attachment is the reply to a Query. Start equals End if there is none.
type Attachment struct {
	Start, End int
	Location   shm.Location
}

var forAttachment = wait.Reason{Text: "the place of an attachment", Mode: wait.Transfer}

// Query asks the peer which attachment holds an address.
func (p *Port) Query(address int) (Attachment, error) {
	var found [1]Attachment
	err := p.call(callFrame{header: header{kind: queryKind}, address: address}, forAttachment, layout.BytesOf(found[:]))
	return found[0], err
}

func (c *conn) serveQuery(f *callFrame) error {
	r, err := c.calledRegion(f.region)
	if r == nil {
		return err
	}
	var found [1]Attachment
	if a := r.Table.Find(f.address); a != nil {
		found[0] = Attachment{a.Start, a.End, r.Space.Locate(a.Mem)}
	}
	c.replyToCall(f.caller, layout.BytesOf(found[:])...)
	return nil
}
