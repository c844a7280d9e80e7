"""The patch that selects each loop, by its row."""

LOOPS = {
    "loop": "",
    "architect-loop": "[{id: loop, disabled: true}, {id: architect-loop, disabled: false}]",
}
