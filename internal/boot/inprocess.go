package boot

import "github.com/oriel-rma/oriel/internal/boot/pmi"

// InProcess returns the n ranks of a job that lives in this process. An Abort or
// a Close on one fails every Allgather that has not completed.
func InProcess(n int) []Job {
	table, secret := pmi.NewTable(n), pmi.NewSecret()
	jobs := make([]Job, n)
	for rank := range jobs {
		jobs[rank] = &inProcess{member{place{rank, n}, secret}, table}
	}
	return jobs
}

type inProcess struct {
	member
	table *pmi.Table
}

func (j *inProcess) Allgather(value []byte) ([][]byte, error) {
	return j.table.Gather(j.rank, value, 0)
}

func (j *inProcess) Contribute(value []byte) error {
	_, err := j.Allgather(value)
	return err
}

func (j *inProcess) Abort(status int) { j.table.Fail(errAborted(j.rank, status)) }

// Linger has nothing to wait for, since ranks of one process see a failure at once.
func (*inProcess) Linger() {}

func (j *inProcess) Close() error {
	j.table.Fail(errLeft(j.rank))
	return nil
}
