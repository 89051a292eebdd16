"""The files of EEG and MEG labs, through MNE and edfio."""
