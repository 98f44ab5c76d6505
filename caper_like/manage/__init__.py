"""Operations on runs, which the commands and the page share."""
