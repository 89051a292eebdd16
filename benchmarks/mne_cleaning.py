"""What a lab would write with MNE and Picard. Usage: python mne_cleaning.py RECORDING CLEAN.fif"""

import sys

import mne


def main(recording, cleaned):
    mne.set_log_level("error")
    raw = mne.io.read_raw(recording, preload=True)
    ica = mne.preprocessing.ICA(method="picard", random_state=0).fit(raw.copy().filter(1, None))
    ica.exclude, _ = ica.find_bads_eog(raw, "EOG1")
    ica.apply(raw).save(cleaned, overwrite=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
