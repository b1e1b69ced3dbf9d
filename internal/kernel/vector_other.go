package kernel

func detectLevel() level { return none }

var loops [NumOps][NumKinds]loop
