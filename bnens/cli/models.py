"""`bnens models`: the catalogue, or one card."""

from argparse import Namespace
from dataclasses import asdict

from bnens.cards import list_cards, read_card
from bnens.cli._output import say, show_json, show_table


def run(arguments: Namespace) -> None:
    if arguments.name is None:
        if arguments.json:
            show_json([asdict(card) for card in list_cards()])
        else:
            show_table("Models", ["name", "what it is"], [(card.name, card.title) for card in list_cards()])
            say("See one with `bnens models NAME`, and use it with `--model NAME`.")
        return
    card = read_card(arguments.name)
    if arguments.json:
        show_json(asdict(card))
        return
    say(f"{card.name}: {card.title}", "bold")
    say(f"\n{card.description}\n")
    settings = [(key, repr(value)) for key, value in card.build().get_params(deep=False).items()]
    show_table(f"{card.model['type']}; change an argument with --set KEY=VALUE", ["argument", "value"], settings)
    for reference in card.references:
        say(f"Reference: {reference}")
