"""Jobs that share no disk with us: a service runs them, and their files are in a bucket.

`submitter` saves the try, puts its script in the try's folder in the bucket, and submits the three `steps`. A repeated
submission looks the job up first, and the job claims its try in the bucket, so a try runs only once. `watcher` follows
the job, and `endings` judges it.
"""
